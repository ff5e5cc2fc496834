"""A backend's cap, and the journal whose jobs it covers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qlego_core._util.cache import cache_folder
from qlego_core._util.errors import QlegoError
from qlego_core.registry.making import Block
from qlego_core.remote.backend import RemoteBackend
from qlego_core.remote.cost import Budget, Estimate
from qlego_core.remote.identity import journal_name
from qlego_core.remote.journal import Journal
from qlego_core.remote.pricing import refusal

_CAPS = ("backend.max_usd", "backend.max_qpu_seconds")


def budget_of(backend: Block[Any]) -> Budget:
    options: Any = backend.options
    return Budget(options["max_usd"], options["max_qpu_seconds"])


def cap_options(backend: Block[Any]) -> dict[str, Any]:
    """The options by which a copy of a model spends under the same cap, and adds to one total."""
    options = {f"backend.{name}": value for name, value in backend.options.items()}
    return {key: options[key] for key in (*_CAPS, "backend.journal") if key in options}


def would_refuse(backend: Block[Any], estimate: Estimate) -> str | None:
    """For a dry run that was given a cap: why the real run would be refused, if it would."""
    if not isinstance(backend.instance, RemoteBackend) or budget_of(backend) == Budget():
        return None
    return refusal(backend.instance.device(), budget_of(backend), estimate, started=False)


def cached_journals() -> Path:
    """The folder of this user's journals, which between them know every job sent from here."""
    return cache_folder() / "journals"


def open_journal(
    backend: Block[Any], folder: Path | None, model: str, work: str | None, earlier: Sequence[Path]
) -> Journal:
    """The journal that the cap covers: a run's `folder`, `backend.journal`, or the `model`'s.

    `work` names a copy in the cache, which the same work shares from whatever folder it is started.
    `earlier` are the journals that earlier releases kept for it.
    """
    cache, named = cached_journals(), backend.options["journal"]
    if named is not None and folder:
        raise QlegoError("A run or a study keeps its own journal. Leave out backend.journal.")
    if named is not None and not re.fullmatch(r"\w[\w-]{0,99}", str(named)):
        raise QlegoError(
            f"backend.journal is a name of up to 100 letters, digits, _ and -, not {named!r}."
        )
    searched = [cache]
    if folder and folder.parent.name == "journal":
        # A run may have come from another machine, or from a release that kept no copy.
        runs = folder.absolute().parents[2]
        searched += runs.glob("*/journal") if runs.name == "runs" else [folder.parent]
    return Journal(
        folder or cache / str(named or model),
        shared=cache / work if work else None,
        earlier=earlier,
        searched=searched,
    )


def estimator_journal(arguments: Mapping[str, Any]) -> str:
    """The name of the journal for an estimator that was constructed with these arguments.

    Its clones, copies and refits keep the name, and so share one cap, in any process. The script
    gives the same name each time that it runs, so the name owes nothing to a seed, to the cap or to
    the backend's options but for its device.
    """
    options = arguments.get("options")
    flat = {**arguments, **(options if isinstance(options, Mapping) else {})}
    content = {
        str(name): repr(value) if isinstance(value, str | int | float) else type(value).__name__
        for name, value in flat.items()
        if value is not None
        and name not in ("options", "random_state", "verbose")
        and (name == "backend.device" or not str(name).startswith("backend."))
    }
    return journal_name("estimator", content)


def with_journal(options: Any, name: str) -> Any:
    """The options, with `name` as the journal of any cap among them, unless they name one."""
    if not isinstance(options, Mapping) or all(options.get(cap) is None for cap in _CAPS):
        return options
    return {**options, "backend.journal": options.get("backend.journal") or name}
