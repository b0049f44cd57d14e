"""Fit models to measurements: adaptive filters, least squares, descent and global search."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, since Numba is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
