"""The paper's experiments: a study file for each panel, and the claims that its text makes."""

from pathlib import Path

FIGURES = ("fig2", "fig3a", "fig3b", "fig3c", "fig3d", "fig3e", "fig3f", "fig4")


def study_file(figure: str) -> Path:
    """Every figure has one but Fig. 2, which trains nothing."""
    return Path(__file__).with_name(f"{figure}.toml")
