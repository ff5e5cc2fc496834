"""Reading users' files as they are, and splitting them.

`readers` turn a file into a DataFrame or named arrays. `roles` says which of those are the labels,
groups, times, ids and samples, and gives `RawData`. `joining` turns that into a `Corpus`, and
`splitting` turns it into one `Dataset` with the rows of each split. A run keeps a `Schema`, to read
later data alike.

pandas and Pillow are slow to import, so the modules that need them are imported on first use.
"""
