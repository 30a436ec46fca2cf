"""The routes, pages and public objects of certification."""
