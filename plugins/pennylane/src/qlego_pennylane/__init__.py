"""PennyLane heads and backends for qlego."""
