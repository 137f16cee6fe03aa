"""Functions that take a function: its derivatives, `checkpoint` and `gradcheck`."""
