"""Usage accounting: GPU-hours, their cost and their history."""
