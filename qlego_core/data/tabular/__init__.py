"""Tables: `grid` finds the cells, `tables` each column's role, and `columns` the features."""
