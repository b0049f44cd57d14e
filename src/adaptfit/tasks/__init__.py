"""Whole jobs: identify, advise, compare, cancel and remove hum."""
