"""GPU readings from NVIDIA's and AMD's exporters. A missing or suspect value is unknown."""
