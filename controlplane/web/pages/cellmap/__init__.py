"""The cell map: a tree of groups, drawn GPU by GPU when small and a tile a rack when large."""
