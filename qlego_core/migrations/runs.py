"""A run's manifest, and the config that is pending before it has one, as JSON documents."""

from typing import Any

Document = dict[str, Any]


def _to_2(manifest: Document) -> Document:
    """Format 2 added regression, tuning, calibration and automatic shots."""
    added = {"weight_decay": 0.0, "calibrate": False, "tune": None, "auto_shots": False}
    manifest["config"] = added | manifest["config"]
    return manifest


def _to_3(manifest: Document) -> Document:
    """Format 3 added `head.start`, and clipping and thresholds, which a run may lack."""
    _start_at_random(manifest["config"])
    return manifest


def _pending_to_2(pending: Document) -> Document:
    _start_at_random(pending["config"])
    return pending


def _start_at_random(config: Document) -> None:
    regression = config.get("data", {}).get("task") == "regression"
    if config.get("head") in ("vqc", "linear") or not (config.get("head") or regression):
        config["options"] = config.get("options", {}) | {"head.start": "random"}


STEPS = [_to_2, _to_3]
PENDING_STEPS = [_pending_to_2]
