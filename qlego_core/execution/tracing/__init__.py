"""Recording how a plain Python function computes angles, to repeat it without the function."""
