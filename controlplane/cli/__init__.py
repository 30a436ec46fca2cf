"""The commands that need the server's code: `up`, `serve`, `doctor` and the like."""
