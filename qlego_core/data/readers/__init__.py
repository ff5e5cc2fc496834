"""Files as DataFrames, named arrays or single samples. Nothing here knows of labels."""
