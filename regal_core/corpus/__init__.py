"""Documents, their tokens, the index over them, and the files they come from."""
