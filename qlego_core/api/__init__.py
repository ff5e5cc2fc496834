"""The Python API: estimators, layers, `load` and `compare`."""
