"""The quantum kernel head."""
