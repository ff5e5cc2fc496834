"""Running a primitive's PUBs: all those of one circuit go to the backend as one batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError
from qiskit.primitives import BasePrimitiveJob, BindingsArray
from qiskit.providers import JobStatus

from qlego_core import Circuit, CompiledCircuit, Gate, QlegoError
from qlego_qiskit.expressions import formula_of
from qlego_qiskit.gates import Translation
from qlego_qiskit.qubits import with_readings, without_idle_qubits

Floats = NDArray[np.float64]

_KEPT = 64  # circuits, translated and compiled


@dataclass
class Batch:
    """PUBs that differ only in their parameters' values. `places` are theirs in the job."""

    pub: Any
    places: list[int]
    values: list[Any]

    @property
    def rows(self) -> Floats:
        """The values of each binding of each PUB in turn."""
        bindings = self.pub.parameter_values
        shape = len(self.places) * bindings.size, bindings.num_parameters
        return np.asarray(self.values, float).reshape(shape)


def batches_of(pubs: Iterable[Any], coerce: Callable[[Any], Any], position: int) -> list[Batch]:
    """`position` is where a PUB that is a tuple has its values.

    A gradient or a kernel gives thousands of PUBs with one circuit, and Qiskit takes longer to
    check one than the simulator to run it. So of those alike, only the first is checked.
    """
    batches: dict[object, Batch] = {}
    pubs = list(pubs)  # The keys below hold only while the objects live.
    for place, pub in enumerate(pubs):
        values = pub[position] if isinstance(pub, tuple) and len(pub) > position else None
        if values is None or isinstance(values, Mapping | BindingsArray):
            coerced = coerce(pub)
            values = coerced.parameter_values.as_array(coerced.circuit.parameters)
            batches[place] = Batch(coerced, [place], [values])
            continue
        values = np.asarray(values, float)
        key = (*map(id, pub[:position]), values.shape, *pub[position + 1 :])
        if key not in batches:
            batches[key] = Batch(coerce(pub), [], [])
        batches[key].places.append(place)
        batches[key].values.append(values)
    return list(batches.values())


class Template:
    """A Qiskit circuit in which every angle is a slot, so that bound copies of it run together."""

    def __init__(self, circuit: Any) -> None:
        # Holding the circuit keeps its id from being used again.
        self._original, self._copy = circuit, circuit.copy()
        self._names = [parameter.name for parameter in circuit.parameters]
        self.translation = Translation(circuit, constants_in_slots=True)
        angles = self.translation.angles
        self._constants = np.array([angle if isinstance(angle, float) else 0 for angle in angles])
        self._formulas = {
            slot: formula_of(angle, np)
            for slot, angle in enumerate(angles)
            if not isinstance(angle, float)
        }
        self._circuits: dict[tuple[Any, ...], Circuit] = {}

    def is_current(self) -> bool:
        """Whether the circuit is known not to have been changed in place since it was read."""
        now, then = self._original, self._copy
        try:
            return bool((now.qubits, now.clbits, now.data) == (then.qubits, then.clbits, then.data))
        except QiskitError:
            # Qiskit compares definitions, and an unbound `raw_feature_vector` has none.
            return False

    @cached_property
    def sampled(self) -> tuple[list[Gate], dict[int, int]]:
        """The gates for sampling, and the qubit that holds each classical bit at their end."""
        return with_readings(self.translation)

    def circuit(self, outputs: tuple[Any, ...], *, sampled: bool) -> Circuit:
        if outputs not in self._circuits:
            gates = self.sampled[0] if sampled else self.translation.gates
            slots = len(self._constants)
            self._circuits[outputs] = without_idle_qubits(gates, outputs, sample_slots=slots)
            _forget_oldest(self._circuits)
        return self._circuits[outputs]

    def slots(self, rows: Floats) -> Floats:
        """From rows of the parameters' values to rows of angles."""
        slots = np.tile(self._constants.astype(float), (len(rows), 1))
        values = dict(zip(self._names, rows.T, strict=True))
        with np.errstate(all="ignore"):
            for slot, formula in self._formulas.items():
                slots[:, slot] = formula(values)
        if not np.isfinite(slots).all():
            raise QlegoError("An angle is NaN or infinite at these values of the parameters.")
        return slots


class Work(NamedTuple):
    circuit: Circuit
    shots: int | None
    slots: Floats


class Runner:
    """Runs a primitive's circuits on one backend, under one cap. A copy has no cap."""

    def __init__(self, **settings: Any) -> None:
        # Made at once, so that wrong settings are refused at once.
        self._first = CompiledCircuit(Circuit(1, ()), **settings)
        self._settings: dict[str, Any] | None = settings
        self.default_shots = self._first.shots
        self._templates: dict[int, Template] = {}
        self._compiled: dict[tuple[Circuit, int | None], CompiledCircuit] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_settings": None, "_templates": {}, "_compiled": {}}

    def template(self, circuit: Any) -> Template:
        known = self._templates.get(id(circuit))
        if known is None or not known.is_current():
            known = self._templates[id(circuit)] = Template(circuit)
            _forget_oldest(self._templates)
        return known

    def run(self, works: Sequence[Work]) -> list[Floats]:
        """The outputs of each. Those of one circuit and number of shots are one request."""
        together = defaultdict(list)
        for place, work in enumerate(works):
            together[work.circuit, work.shots].append(place)
        outputs: dict[int, Floats] = {}
        for (circuit, shots), places in together.items():
            slots = [works[place].slots for place in places]
            values = self._compile(circuit, shots).run(np.concatenate(slots), np.zeros(0))
            ends = np.cumsum([len(each) for each in slots])
            outputs.update(zip(places, np.split(values, ends[:-1]), strict=True))
        return [outputs[place] for place in range(len(works))]

    def _compile(self, circuit: Circuit, shots: int | None) -> CompiledCircuit:
        if self._settings is not None:
            # A journal is named after the first circuit, so other models never share this one's.
            self._first = CompiledCircuit(circuit, shots=shots, **self._settings)
            self._settings, self._compiled[circuit, shots] = None, self._first
        if (compiled := self._compiled.get((circuit, shots))) is None:
            compiled = self._compiled[circuit, shots] = self._first.sibling(circuit, shots)
            _forget_oldest(self._compiled)
        return compiled


def _forget_oldest(cache: dict[Any, Any]) -> None:
    if len(cache) > _KEPT:
        del cache[next(iter(cache))]


def core_seed(seed: Any) -> int | None:
    """A primitive's seed, which may be a generator or any number, as one that qlego takes."""
    # The copy leaves the user's generator where it was.
    return None if seed is None else int(np.random.default_rng(deepcopy(seed)).integers(2**31))


class FinishedJob(BasePrimitiveJob):  # type: ignore[misc]
    """What `run` returns. It has already waited for the result."""

    def __init__(self, job_id: str, result: Any) -> None:
        super().__init__(job_id)
        self._result = result

    def result(self) -> Any:
        return self._result

    def status(self) -> Any:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def in_final_state(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def cancel(self) -> bool:
        return False
