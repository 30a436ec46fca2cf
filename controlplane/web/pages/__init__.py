"""The pages that draw on several apps, and the frame around every page."""
