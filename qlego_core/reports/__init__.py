"""Self-contained HTML pages, with their figures as PNG and PDF and their tables as CSV and LaTeX."""
