"""Amazon Braket as a qlego backend."""
