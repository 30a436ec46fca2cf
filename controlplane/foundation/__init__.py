"""What every app needs and none owns: errors, units, documents, wake-ups and API plumbing."""
