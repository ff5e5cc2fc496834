"""Where computed features and pre-trained blocks are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path

SECTIONS = ("features", "pretrained")


def cache_folder() -> Path:
    return Path(os.environ.get("QLEGO_CACHE_DIR") or user_cache_path("qlego"))


def cache_entries(section: str) -> list[Path]:
    return sorted((cache_folder() / section).glob("*.safetensors"))


def clear_cache() -> None:
    """Remove every entry. Job journals stay: they record what has been paid for."""
    for section in SECTIONS:
        for path in (*cache_entries(section), *(cache_folder() / section).glob(".*.partial")):
            path.unlink(missing_ok=True)
