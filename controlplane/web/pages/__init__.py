"""The pages that draw on several apps, and the layout that every page shares."""
