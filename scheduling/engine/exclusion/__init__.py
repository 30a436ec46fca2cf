"""What keeps pods apart: anti-affinity, host ports and volume claims."""
