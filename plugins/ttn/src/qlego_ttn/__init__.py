"""A tensor-train feature block for qlego."""
