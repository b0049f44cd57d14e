"""Searches that need only cost values: random search, the hybrid and the genetic algorithm."""
