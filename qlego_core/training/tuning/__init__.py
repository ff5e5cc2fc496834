"""Choosing settings on held-out training data: one search, with grids or Optuna to propose."""
