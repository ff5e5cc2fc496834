"""The `sim` backend: a planner and the kernels that it chooses between."""
