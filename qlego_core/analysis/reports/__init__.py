"""Self-contained HTML pages, with figures as PNG and PDF and tables as CSV and LaTeX."""
