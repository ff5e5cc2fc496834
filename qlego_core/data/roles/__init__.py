"""Which columns or arrays are the labels, groups, times, ids and samples."""
