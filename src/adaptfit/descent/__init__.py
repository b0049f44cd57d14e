"""Local minimisation: line search, gradient and Newton methods, constraints."""
