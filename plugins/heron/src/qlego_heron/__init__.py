"""IBM Heron processors as a qlego backend."""
