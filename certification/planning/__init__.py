"""Pure planning of what runs where: discovery, grouping, diagnosis, overrides and rendering."""
