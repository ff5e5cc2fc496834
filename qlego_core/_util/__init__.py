"""Plumbing that knows nothing of circuits or models."""
