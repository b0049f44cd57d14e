"""Fits without starting values."""
