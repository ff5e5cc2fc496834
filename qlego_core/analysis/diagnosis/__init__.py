"""`qlego diagnose`: the paper's theory measured on a run, and why a run is stuck."""
