"""Removing echo and other interference for which there is a reference."""
