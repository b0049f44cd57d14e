"""Adaptive filters: one module per algorithm over one streaming base."""
