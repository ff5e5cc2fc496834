"""Reading users' files as they are, and splitting them.

Each reader gives `Piece`s, `reading` joins them into a `Corpus`, and `splitting` turns that into
one `Dataset` with the rows of each split. A run keeps a `Schema`, to read later data alike.
"""
