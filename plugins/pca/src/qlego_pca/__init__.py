"""Principal components as a qlego feature block."""
