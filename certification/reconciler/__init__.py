"""The handlers of this app's controllers. Each can run twice, or be killed half way."""
