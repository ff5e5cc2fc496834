"""The command line. Each command's module parses, calls the library and renders.

Modules here import the library inside their functions, so that --help answers at once.
"""
