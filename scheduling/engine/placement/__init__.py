"""The search for a gang's nodes, and for the victims that make room there."""
