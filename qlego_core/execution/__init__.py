"""A circuit and a backend as a torch function, and the gradient methods."""
