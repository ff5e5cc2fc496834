"""Judging models: studies, diagnosis and reports."""
