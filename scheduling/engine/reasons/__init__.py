"""Why a claim waits or is evicted, and each queue's figures."""
