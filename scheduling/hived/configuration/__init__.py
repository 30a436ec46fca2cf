"""HiveD's configuration file: reading it, checking it and putting it in force."""
