"""One scheduling cycle: which pending claim is tried next, in which way, and what is reported."""
