"""The scheduler process: reads what changed, lets the engine decide, and commits once a cycle."""
