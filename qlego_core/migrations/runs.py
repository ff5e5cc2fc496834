"""The manifest of a run folder, as a JSON document."""

from typing import Any

Document = dict[str, Any]


def _to_2(manifest: Document) -> Document:
    """Format 2 added regression, tuning, calibration and automatic shots."""
    added = {"weight_decay": 0.0, "calibrate": False, "tune": None, "auto_shots": False}
    manifest["config"] = added | manifest["config"]
    return manifest


def _to_3(manifest: Document) -> Document:
    """Format 3 added clipping, and thresholds. A run with neither predicts as it always did."""
    return manifest


STEPS = [_to_2, _to_3]
