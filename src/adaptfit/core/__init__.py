"""What every other part builds on: compiler settings, threads, checks, errors and results."""
