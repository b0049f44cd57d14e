"""The quadratic error surface, its optimum and what it predicts."""
