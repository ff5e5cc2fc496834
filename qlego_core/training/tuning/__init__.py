"""Choosing settings by cross-validation on the training data."""
