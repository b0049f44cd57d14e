"""Models: formulas compiled with their derivatives, bases, and the perceptron."""
