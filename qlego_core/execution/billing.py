"""What a circuit's requests cost on its backend, and the permission to send them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import DrawnSeed
from qlego_core.circuit.noise import Noise
from qlego_core.migrations.journals import model_journals
from qlego_core.protocols.backend import Backend
from qlego_core.registry.making import core_options
from qlego_core.remote import Estimate, RemoteBackend
from qlego_core.remote.caps import budget_of, cached_journals, open_journal
from qlego_core.remote.identity import backend_facts, gates_hash, journal_name, noise_rates
from qlego_core.remote.journal import Journal
from qlego_core.remote.pricing import check_cap, rounds_for
from qlego_core.remote.twins import Imitation

if TYPE_CHECKING:
    from qlego_core.execution.compiled import CompiledCircuit


class Billing:
    """The estimates, cap and journal of one circuit's requests. A local backend is free."""

    def __init__(self, compiled: CompiledCircuit) -> None:
        self._compiled = compiled
        instance = compiled.backend.instance
        self.remote = instance if isinstance(instance, RemoteBackend) else None
        self._journal: Journal | None = None

    @cached_property
    def billed(self) -> bool:
        """Whether the backend is a real service, and not a simulation of one."""
        return bool(self.remote and self.remote.device().runs == "service")

    @cached_property
    def runs_on(self) -> Backend:
        """The backend itself, unless a simulator is to be measured as a device would be."""
        block = self._compiled.backend
        offered = any(option.name == "mitigation" for option in core_options(type(block.instance)))
        mitigation: Any = offered and block.options["mitigation"]
        imitates = (mitigation or self._compiled.auto_shots) and not self.remote
        return Imitation(block.instance, mitigation) if imitates else block.instance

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
        return self.remote.shot_rounds(self._compiled.sent, rows)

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
            return self.remote.estimate_requests(self._compiled.sent, bought)
        return Estimate(
            circuits=sum(rows for _, rows in bought),
            shots=sum(shots * rows for shots, rows in bought),
            jobs=0,
            qpu_seconds=0.0,
            usd=0.0,
            rates="not a remote backend, so qlego prices nothing",
        )

    def authorise(
        self,
        batches: Sequence[int],
        folder: Path | None = None,
        progress: Progress = SILENT,
        *,
        work: Mapping[str, Any] | None = None,
        earlier: Sequence[Path] = (),
    ) -> None:
        """Check the work against the cap and open the journal, if the backend is billed.

        `folder` is the journal of a run or a study. `work` is what `work_name` takes, and lets the
        same work find its jobs from any other folder. `earlier` are an earlier release's journals.
        """
        if not self.billed:
            return
        name = None if work is None else self.work_name(work)
        earlier = earlier if folder else self._earlier_journals()
        model = journal_name("model", self._identity)
        journal = open_journal(self._compiled.backend, folder, model, name, earlier)
        self._log_in(journal, batches, progress)

    def repeatable_seed(self) -> int:
        """The seed, or 0 in place of one that was drawn, which would name billed jobs at random.

        An earlier release's jobs are found only by the seed that it drew, so then that stays.
        """
        seed = self._compiled.seed
        if isinstance(seed, DrawnSeed) and self.billed and not self._earlier_journals():
            return 0
        return seed

    def work_name(self, work: Mapping[str, Any]) -> str:
        """A journal's name for this circuit on this backend, and the `work`: settings and data."""
        compiled = self._compiled
        content = {
            **self._identity,
            "shots": "auto" if compiled.auto_shots else compiled.shots,
            "noise": noise_rates(compiled.noise),
            "seed": compiled.seed,
            "work": work,
        }
        return journal_name("work", content)

    def admit(self, rows: int) -> None:
        """Called before each request. The first authorises itself, unless the caller has."""
        if not (self.remote and self.billed):
            return
        if self._journal is None:
            self.authorise([rows])
        elif self.remote.open_journal is not self._journal:
            # Another model that was given the same backend object has used it since.
            self._log_in(self._journal, [rows], SILENT)

    @property
    def _identity(self) -> dict[str, Any]:
        compiled = self._compiled
        return {**backend_facts(compiled.backend).identity, "circuit": gates_hash(compiled.sent)}

    def _earlier_journals(self) -> list[Path]:
        compiled = self._compiled
        backend, gates = backend_facts(compiled.backend), gates_hash(compiled.sent)
        return model_journals(cached_journals(), backend, compiled.circuit, gates, compiled.seed)

    def _log_in(self, journal: Journal, batches: Sequence[int], progress: Progress) -> None:
        """The work must fit the cap at the stored rates, and then at those of today."""
        assert self.remote is not None
        budget = budget_of(self._compiled.backend)
        self.remote.authorise(budget, self.estimate(batches), journal, progress)
        check_cap(self.remote.device(), budget, self.estimate(batches), started=journal.has_jobs())
        self._journal = journal
        # Logging in brings today's calibration.
        vars(self).pop("twin_noise", None)
