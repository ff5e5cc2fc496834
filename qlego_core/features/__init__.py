"""From samples to the encoder's features: fit or load the feature block, extract, project."""
