"""HiveD's inspect API."""
