"""Least squares: the solver, starting values, uncertainty, many fits and training."""
