"""A table's cells as numbers, dates and categories."""
