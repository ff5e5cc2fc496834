"""What makes two fits the same work, so that a billed device is paid for it once."""

from typing import Any

from qlego_core.runs.manifest import Manifest

# The executor knows these as they were resolved, and the data is known by its digest.
_KNOWN_OTHERWISE = {"backend", "noise", "shots", "auto_shots", "data", "limit", "options"}


def fit_identity(manifest: Manifest) -> dict[str, Any]:
    """A fit's resolved settings and its data, with no path and no option of the backend."""
    config = manifest.config
    options = {
        key: value
        for key, value in config.options.items()
        if not key.startswith("backend.") and key != "feature.weights"
    }
    return {
        "settings": config.model_dump(mode="json", exclude=_KNOWN_OTHERWISE),
        "options": options,
        "data": manifest.data_sha256,
        "labels": [str(label) for label in manifest.summary.data.labels],
        "sizes": manifest.summary.data.sizes,
    }
