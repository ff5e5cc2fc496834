"""Readers of two-gate scans, as measurement software saves them."""
