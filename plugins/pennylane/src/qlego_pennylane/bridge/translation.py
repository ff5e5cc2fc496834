"""A tape as circuits and the values of their slots, and running those."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pennylane as qml
import torch

from qlego_core import Circuit, CircuitLayer, CompiledCircuit, Slot
from qlego_pennylane.bridge.gates import Gates
from qlego_pennylane.bridge.interfaces import call
from qlego_pennylane.bridge.measurements import Columns, Drawn, Measurements, Reading
from qlego_pennylane.bridge.slots import Slots, packed
from qlego_pennylane.bridge.values import UnsupportedError, library_of

_LAYERS_KEPT = 64


@dataclass(frozen=True)
class Translation:
    """All that doesn't depend on the tape's parameters. `states` are the slots of amplitudes."""

    circuits: tuple[Circuit, ...]
    readings: tuple[Reading, ...]
    states: tuple[tuple[Slot, int], ...]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the results, side by side, are just the columns of one circuit."""
        return len(self.circuits) == 1 and all(isinstance(r, Columns) for r in self.readings)

    @property
    def draws_counts(self) -> bool:
        drawn = (r.measurement for r in self.readings if isinstance(r, Drawn))
        return any(isinstance(each, qml.measurements.CountsMP) for each in drawn)

    def read(self, job: "Job", columns: Sequence[Any]) -> list[Any]:
        """From each circuit's columns to each measurement's result."""
        sampled = {r.setting for r in self.readings if isinstance(r, Drawn)}
        for slot, width in self.states:
            # qlego normalises amplitudes and PennyLane doesn't, which shows in their gradient.
            slots = job.shared if slot.shared else job.per_sample
            state = slots[..., slot.index : slot.index + width]
            norms = (state * state).sum(-1)[..., None]
            columns = [each if k in sampled else each * norms for k, each in enumerate(columns)]
        return [reading.read(columns[reading.setting], job.factors) for reading in self.readings]


class Job(NamedTuple):
    """A translation and its numbers, which are all of the library that the tape's were."""

    translation: Translation
    per_sample: Any
    shared: Any
    factors: Any


def translate(
    tape: Any,
    wires: Any,
    dtype: torch.dtype = torch.float64,
    *,
    bake: bool = False,
) -> Job:
    """`wires` are the device's, or None. For `dtype` and `bake`, see `packed` and `Gates`."""
    with qml.QueuingManager.stop_recording():
        order = _wire_order(tape, wires)
        tape = _with_wires(tape, order)
        (tape,), _ = qml.defer_measurements(tape) if _is_dynamic(tape) else ((tape,), None)
        qubits = {wire: qubit for qubit, wire in enumerate(dict.fromkeys([*order, *tape.wires]))}
        slots = Slots()
        to_gates = Gates(qubits, slots, bake=bake)
        gates = to_gates(tape.operations)
        measured = Measurements(tape, qubits)
        endings = [(to_gates(setting.basis), setting.outputs) for setting in measured.settings]
    counts = {"sample_slots": slots.counts[False], "shared_slots": slots.counts[True]}
    circuits = tuple(
        Circuit(len(qubits) or 1, (*gates, *basis), tuple(outputs), **counts)
        for basis, outputs in endings
    )
    groups = slots.per_sample, slots.shared, [(factor, False) for factor in measured.factors]
    library = library_of(value for group in groups for value, _ in group)
    translation = Translation(circuits, measured.readings, tuple(to_gates.states))
    return Job(translation, *(packed(group, library, dtype) for group in groups))


def _wire_order(tape: Any, wires: Any) -> list[Any]:
    """The wire of each qubit: the device's up to the last one used, or else default.qubit's."""
    used = tape.wires.toset()
    if wires is not None:
        return list(wires[: max(map(wires.index, used & wires.toset()), default=0) + 1])
    acted_on = qml.wires.Wires.all_wires([operation.wires for operation in tape.operations])
    only_measured = used - acted_on.toset()
    # Only a measurement of all wires shows the order.
    shown = not all(measurement.wires for measurement in tape.measurements)
    if used == set(range(len(used))) and (
        not shown or acted_on.toset() == set(range(len(acted_on)))
    ):
        return sorted(used)
    return [*acted_on, *only_measured] if shown else list(tape.wires)


def _with_wires(tape: Any, order: list[Any]) -> Any:
    """Measurements of all wires name them, so that they leave out any that translation adds."""
    if not order or all(m.wires or m.obs is not None for m in tape.measurements):
        return tape
    measurements = [copy(measurement) for measurement in tape.measurements]
    for measurement in measurements:
        if not measurement.wires and measurement.obs is None:
            measurement._wires = qml.wires.Wires(order)
    return tape.copy(measurements=measurements)


def _is_dynamic(tape: Any) -> bool:
    measures = [op for op in tape.operations if isinstance(op, qml.ops.MidMeasure)]
    if any(measure.postselect is not None for measure in measures):
        raise UnsupportedError("Postselection is not supported: qml.measure(postselect=...).")
    return bool(measures)


class Engine:
    """Runs jobs on one backend, whose cap, journal and seeds all of their circuits share."""

    def __init__(self, **how: Any) -> None:
        # Made at once, so that wrong settings are refused at once.
        self._first = CircuitLayer(Circuit(1, ()), **how)
        self._how: dict[str, Any] | None = how
        self.shots: int | None = how["shots"]
        self._layers: dict[str, CircuitLayer] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Without the options, since a copy must not get a cap of its own to spend."""
        return self.__dict__ | {"_layers": {}, "_how": None}

    @property
    def first(self) -> CompiledCircuit:
        """A circuit with the settings that all have."""
        return self._first.compiled

    def results(self, job: Job) -> list[Any]:
        """One for each measurement, after the batch's axis if there is one."""
        circuits = map(self.compiled, job.translation.circuits)
        return job.translation.read(job, [call(c, job.per_sample, job.shared) for c in circuits])

    def compiled(self, circuit: Circuit) -> CompiledCircuit:
        if self._how:
            # A journal is named after the first circuit, so other models never share this one's.
            self._first = self._layers[circuit.digest] = CircuitLayer(circuit, **self._how)
            self._how = None
        if (layer := self._layers.get(circuit.digest)) is None:
            if len(self._layers) == _LAYERS_KEPT:
                del self._layers[next(iter(self._layers))]
            layer = self._layers[circuit.digest] = self._first.with_circuit(circuit)
        return layer.compiled
