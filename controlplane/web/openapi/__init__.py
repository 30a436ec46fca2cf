"""Teaches drf-spectacular our views and models. Imported only when the document is asked for."""
