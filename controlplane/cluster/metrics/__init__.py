"""GPU readings from NVIDIA's and AMD's exporters. What is missing or doubtful is unknown."""
