"""Running a primitive's PUBs: all those of one circuit go to the backend as one batch."""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.exceptions import QiskitError
from qiskit.primitives import BasePrimitiveJob, PrimitiveResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.providers import JobStatus

from qlego_core import Circuit, CompiledCircuit, Gate, QlegoError
from qlego_qiskit.expressions import formula_of
from qlego_qiskit.gates import Translation
from qlego_qiskit.qubits import with_readings, without_idle_qubits

Floats = NDArray[np.floating[Any]]

_KEPT = 64  # circuits, translated and compiled


@dataclass
class Batch:
    """PUBs that differ only in their parameters' values. `places` are theirs in the job.

    `pub` is one like them, perhaps from an earlier job.
    """

    pub: Any
    template: "Template"
    places: list[int]
    values: list[Any]

    @property
    def slots(self) -> Floats:
        """The angles for each binding of each PUB in turn."""
        bindings = self.pub.parameter_values
        shape = len(self.places) * bindings.size, bindings.num_parameters
        return self.template.slots(np.asarray(self.values, float).reshape(shape))


class Template:
    """A Qiskit circuit in which every angle is a slot, so that bound copies of it run together."""

    def __init__(self, circuit: Any) -> None:
        # Holding the circuit keeps its id from being used again.
        self._original, self._copy = circuit, circuit.copy()
        self._names = [parameter.name for parameter in circuit.parameters]
        self.translation = Translation(circuit, constants_in_slots=True)
        angles = self.translation.angles
        self._constants = np.array([a if isinstance(a, float) else 0 for a in angles], float)
        columns = {parameter: column for column, parameter in enumerate(circuit.parameters)}
        varying = {slot: angle for slot, angle in enumerate(angles) if not isinstance(angle, float)}
        self._bare = {slot: columns[a] for slot, a in varying.items() if isinstance(a, Parameter)}
        self._formulas = {s: formula_of(a, np) for s, a in varying.items() if s not in self._bare}
        self.checked: dict[Any, Any] = {}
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
        slots = np.tile(self._constants, (len(rows), 1))
        slots[:, list(self._bare)] = rows[:, list(self._bare.values())]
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

    def batches(self, pubs: Iterable[Any], kind: Any, default: Any) -> list[Batch]:
        """`kind` is EstimatorPub or SamplerPub, and `default` the job's precision or shots.

        Qiskit takes longer to check a PUB than the simulator to run it. A gradient or a kernel
        gives thousands that are alike, and training gives the same at every step. So of those
        that differ only in their values, only the first is checked.
        """
        at = 2 if kind is EstimatorPub else 1  # where a tuple has its values
        batches: dict[object, Batch] = {}
        pubs = list(pubs)  # The ids below hold only while the objects live.
        for place, pub in enumerate(pubs):
            values = pub[at] if isinstance(pub, tuple) and len(pub) > at else None
            if not (isinstance(values, np.ndarray | list) and isinstance(pub[0], QuantumCircuit)):
                checked = kind.coerce(pub, default)
                values = checked.parameter_values.as_array(checked.circuit.parameters)
                batches[place] = Batch(checked, self._template(checked.circuit), [place], [values])
                continue
            values = np.asarray(values, float)
            key = (*map(id, pub[:at]), values.shape, *pub[at + 1 :])
            if key not in batches:
                template = self._template(pub[0])
                # By content, since an observable may have been changed in place.
                content = pickle.dumps((pub[1:at], key[at:], default))
                if (checked := template.checked.get(content)) is None:
                    checked = template.checked[content] = kind.coerce(pub, default)
                    _forget_oldest(template.checked)
                batches[key] = Batch(checked, template, [], [])
            batches[key].places.append(place)
            batches[key].values.append(values)
        return list(batches.values())

    def _template(self, circuit: Any) -> Template:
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
            ends = pairwise(accumulate(map(len, slots), initial=0))
            outputs.update(zip(places, (values[start:stop] for start, stop in ends), strict=True))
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
    """What `run` returns. It already has `results`, which are those of each batch's PUBs."""

    def __init__(self, batches: Sequence[Batch], results: Iterable[Iterable[Any]]) -> None:
        super().__init__(str(uuid.uuid4()))
        found: dict[int, Any] = {}
        for batch, own in zip(batches, results, strict=True):
            found.update(zip(batch.places, own, strict=True))
        self._result = PrimitiveResult([found[place] for place in sorted(found)], {"version": 2})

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
