"""Models: formulas compiled with their derivatives, bases, and the perceptron."""

import lazy_loader

# `adaptfit.bases` is looked up as an attribute of this package.
__getattr__ = lazy_loader.attach(__name__, ["bases"])[0]
