"""Real nodes, what is left of them, and the cells that they form."""
