"""Finding the linear system between a measured input and output."""
