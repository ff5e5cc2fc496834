"""The evaluations that a run keeps: one JSON file for each in RUN/evaluations/."""

from __future__ import annotations

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.storage import write_json
from qlego_core.runs.destination import EVALUATIONS
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import Summary
from qlego_core.training.usage import Chip

FORMAT = 1


class SavedEvaluation(BaseModel):
    """`settings` are those that were given, but for the cap and what describes the machine."""

    format: int = FORMAT
    created: datetime
    settings: dict[str, Any]
    summary: Summary
    chip: Chip | None = None

    @property
    def name(self) -> str:
        """The same settings give the same name, so a repeat replaces its earlier file."""
        digest = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode())
        return f"evaluation-{digest.hexdigest()[:8]}"


def save_evaluation(
    run: RunFolder,
    settings: dict[str, Any],
    summary: Summary,
    chip: Chip | None,
    progress: Progress,
) -> Path | None:
    """A run that can't be written to can still be scored, so that only warns."""
    saved = SavedEvaluation(
        created=datetime.now(UTC), settings=settings, summary=summary, chip=chip
    )
    path = run.path / EVALUATIONS / f"{saved.name}.json"
    if _was_replaced(run):
        progress.warn(f"The run in {run.path} was replaced meanwhile, so this is not saved in it.")
        return None
    try:
        write_json(path, saved.model_dump(mode="json"))
    except OSError as error:
        progress.warn(f"The evaluation could not be saved in {run.path} ({error}).")
        return None
    return path


def _was_replaced(run: RunFolder) -> bool:
    try:
        return RunFolder.open(run.path).manifest.files != run.manifest.files
    except QlegoError:
        return True


def saved_evaluations(run: RunFolder, progress: Progress) -> list[SavedEvaluation]:
    """Oldest first."""
    found = []
    for path in sorted((run.path / EVALUATIONS).glob("*.json")):
        try:
            found.append(SavedEvaluation.model_validate_json(path.read_bytes()))
        except ValidationError:
            progress.warn(f"{path} is damaged, so the report leaves it out. Evaluate again.")
    return sorted(found, key=lambda saved: saved.created.timestamp())
