"""What `assemble` was asked to do, noted in its first moments and kept until it has a manifest.

Importing torch and reading the data take seconds or minutes. A run stopped then has only this note
to resume from, so this module imports nothing heavy.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from qlego_core._util.errors import QlegoError
from qlego_core._util.storage import write_atomic
from qlego_core.runs.config import RunConfig

ORDER = ".order.json"
SEARCH = ".search.json"
"""Where a search, which comes before the manifest, has got to."""


class _Order(BaseModel):
    format: int = 1
    config: RunConfig


@contextmanager
def noted(config: RunConfig, out: Path) -> Iterator[None]:
    """Note the order in a new or empty folder. One that is then refused leaves no trace."""
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    if not made and not (
        out.is_dir() and all(entry.name in (ORDER, SEARCH) for entry in out.iterdir())
    ):
        yield
        return
    options = {k: v for k, v in config.options.items() if not k.startswith("backend.max_")}
    uncapped = config.model_copy(update={"options": options}).from_any_folder()
    write_atomic(out / ORDER, _Order(format=1, config=uncapped).model_dump_json(exclude_unset=True))
    try:
        yield
    except Exception:
        (out / ORDER).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
        raise


def read_order(run: Path) -> RunConfig | None:
    """The order of a run that was stopped before it had a manifest."""
    path = run / ORDER
    if not path.is_file() or path.is_symlink():
        return None
    try:
        return _Order.model_validate_json(path.read_bytes()).config
    except ValidationError as error:
        raise QlegoError(f"{path} is damaged. Repeat the assemble command.") from error
