"""Images: reading their files, and bringing them to one shape."""
