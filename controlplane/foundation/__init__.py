"""Code that all apps share: errors, units, documents, and API and page plumbing."""
