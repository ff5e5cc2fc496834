"""What a circuit's requests cost on its backend, and the permission to send them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlego_core._util.progress import SILENT, Progress
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Request
from qlego_core.registry.making import core_options
from qlego_core.remote import Estimate, Measured, RemoteBackend
from qlego_core.remote.caps import authorise
from qlego_core.remote.identity import model_journal
from qlego_core.remote.measuring import Imitation
from qlego_core.remote.rounds import rounds_for

if TYPE_CHECKING:
    from qlego_core.execution.executor import Executor


class Billing:
    """The estimates, cap and journal of one circuit's requests. A local backend is free."""

    def __init__(self, compiled: Executor) -> None:
        self._compiled = compiled
        instance = compiled.backend.instance
        self.remote = instance if isinstance(instance, RemoteBackend) else None
        self._authorised = False

    @cached_property
    def runs_on(self) -> Backend:
        """The backend itself, unless a simulator is to be measured as a device would be."""
        block = self._compiled.backend
        offered = any(option.name == "mitigation" for option in core_options(type(block.instance)))
        mitigation: Any = offered and block.options["mitigation"]
        imitates = (mitigation or self._compiled.auto_shots) and not self.remote
        return Imitation(block.instance, mitigation) if imitates else block.instance

    @property
    def measures(self) -> bool:
        """Whether the backend has `measure`."""
        return isinstance(self.runs_on, RemoteBackend | Imitation)

    def measure(self, request: Request, groups: int, *, on_twin: bool) -> Measured:
        """The values before and after mitigation, with a row for each group of a row's shots."""
        if isinstance(self.runs_on, Imitation):
            return self.runs_on.measure_in_groups(request, groups)
        assert self.remote is not None
        if groups > 1 or on_twin:
            return self.remote._measure(request, groups, on_twin=on_twin)
        return self.remote.measure(request)

    @cached_property
    def twin_noise(self) -> Noise:
        """The noise that makes `sim` the backend's twin."""
        compiled = self._compiled
        if not self.remote:
            return compiled.noise
        return self.remote.twin_noise(compiled.sent, compiled.noise)

    def rounds(self, rows: int) -> Sequence[int]:
        """The automatic shots of each round, for a request of so many rows."""
        if not self.remote:
            return rounds_for(None, rows)
        return self.remote._rounds(self._compiled.sent, rows)

    def estimate(self, batches: Sequence[int]) -> Estimate:
        """What requests with these numbers of rows will take at most."""
        compiled = self._compiled
        if self.remote and compiled.auto_shots and any(batches):
            return self.price([(n, rows) for rows in batches if rows for n in self.rounds(rows)])
        if self.remote and compiled.shots:
            return self.remote.estimate(compiled.sent, compiled.shots, batches)
        return self.price([(compiled.shots or 0, sum(batches))])

    def price(self, bought: Sequence[tuple[int, int]]) -> Estimate:
        """What requests of so many (shots, rows) take."""
        if self.remote:
            return self.remote._priced(self._compiled.sent, bought)
        return Estimate(
            circuits=sum(rows for _, rows in bought),
            shots=sum(shots * rows for shots, rows in bought),
            jobs=0,
            qpu_seconds=0.0,
            usd=0.0,
            rates="not a remote backend, so qlego prices nothing",
        )

    def authorise(
        self, batches: Sequence[int], journal: Path | None = None, progress: Progress = SILENT
    ) -> None:
        """Check the work against the cap and open the journal, if the backend is remote."""
        if not self.remote:
            return
        compiled = self._compiled
        journal = journal or model_journal(
            compiled.backend, compiled.circuit, compiled.sent, compiled.seed
        )
        authorise(compiled.backend, lambda: self.estimate(batches), journal, progress)
        self._authorised = True
        # Logging in brings today's calibration.
        vars(self).pop("twin_noise", None)

    def admit(self, rows: int) -> None:
        """Called before each request. The first authorises itself, unless the caller has."""
        if self.remote and not self._authorised:
            self.authorise([rows])
