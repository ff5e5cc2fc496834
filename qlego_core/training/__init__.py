"""Assembling the trained half of the model, running its circuit, training and scoring it."""
