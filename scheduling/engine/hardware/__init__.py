"""Physical nodes, the pods booked on them, the cells that they form, and the node filters."""
