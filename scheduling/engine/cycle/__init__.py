"""One scheduling cycle: which pending claim is tried next, and in which way."""
