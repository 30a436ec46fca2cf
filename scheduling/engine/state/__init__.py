"""What the engine is told, what it holds, and what it reports."""
