"""What to ask a circuit for, and how each of PennyLane's results follows from the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pennylane as qml
from pennylane import measurements as kinds

from qlego_core import Probabilities, Samples, Variance
from qlego_pennylane.bridge.observables import fixed, observable_of, terms
from qlego_pennylane.bridge.values import UnsupportedError, as_array, gathered, is_constant


@dataclass(frozen=True)
class Columns:
    """Columns as they are. An index for one number, a pair of them for a vector."""

    setting: int
    start: int
    stop: int | None = None

    def read(self, values: Any, factors: Any) -> Any:
        return values[..., self.start if self.stop is None else slice(self.start, self.stop)]


@dataclass(frozen=True)
class Weighted:
    """A sum of `count` columns, each times a factor."""

    setting: int
    start: int
    first_factor: int
    count: int

    def read(self, values: Any, factors: Any) -> Any:
        chosen = factors[..., self.first_factor : self.first_factor + self.count]
        return (values[..., self.start : self.start + self.count] * chosen).sum(-1)


@dataclass(frozen=True)
class Spread:
    """The variance of an observable with trained parts."""

    setting: int
    mean: Columns | Weighted
    square: Columns | Weighted

    def read(self, values: Any, factors: Any) -> Any:
        spread = self.square.read(values, factors) - self.mean.read(values, factors) ** 2
        # Terms that don't commute get shots of their own, which can make it negative.
        return spread * (spread > 0)


@dataclass(frozen=True)
class Drawn:
    """Whatever the measurement makes of samples. `wires` fills as later measurements join."""

    setting: int
    measurement: Any
    wires: dict[Any, object]

    def read(self, values: Any, factors: Any) -> Any:
        bits = (values if qml.math.is_abstract(values) else as_array(values)).astype(int)
        return self.measurement.process_samples(bits, qml.wires.Wires(list(self.wires)))


Reading = Columns | Weighted | Spread | Drawn


@dataclass
class Setting:
    """One run of the circuit: a change of basis at its end, and what is measured after that."""

    sampled: bool = False
    basis: list[Any] = field(default_factory=list)
    wires: dict[Any, object] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)
    columns: int = 0

    def add(self, output: Any, width: int = 1) -> int:
        self.outputs.append(output)
        self.columns += width
        return self.columns - width


class Measurements:
    """Sorts a tape's measurements into settings. Most tapes need only the first."""

    def __init__(self, tape: Any, qubits: Mapping[Any, int]) -> None:
        self._qubits, self._sampling = qubits, bool(tape.shots)
        drawn = any(isinstance(m, kinds.SampleMP | kinds.CountsMP) for m in tape.measurements)
        # A mean that comes from the samples has no gradient.
        self._from_samples = drawn and self._sampling and all(map(is_constant, tape.operations))
        self.settings: list[Setting] = []
        self.factors: list[Any] = []
        self.readings = tuple(self._reading(measurement) for measurement in tape.measurements)
        for setting in self.settings:
            if setting.sampled:
                setting.outputs = [Samples(self._on(setting.wires))]

    def _reading(self, measurement: Any) -> Reading:
        exact = not (self._from_samples and _has_one_basis(measurement))
        if exact and isinstance(measurement, kinds.ExpectationMP):
            return self._mean(observable_of(measurement))
        if exact and isinstance(measurement, kinds.VarianceMP):
            return self._variance(observable_of(measurement))
        wires = measurement.wires or list(self._qubits)
        basis = measurement.obs.diagonalizing_gates() if measurement.obs is not None else []
        if exact and isinstance(measurement, kinds.ProbabilityMP):
            index, width = self._exact(basis), 2 ** len(wires)
            start = self.settings[index].add(Probabilities(self._on(wires)), width)
            return Columns(index, start, start + width)
        if not isinstance(measurement, kinds.SampleMeasurement):
            raise UnsupportedError(
                f"{measurement} is not supported here. Return expval, var, probs, sample or counts."
            )
        if not self._sampling:
            raise UnsupportedError(f"{measurement} needs shots.")
        index = self._sampled(wires, basis)
        return Drawn(index, measurement, self.settings[index].wires)

    def _mean(self, observable: Any) -> Columns | Weighted:
        index, parts = self._exact([]), terms(observable)
        starts = [self.settings[index].add(fixed(part, self._qubits)) for _, part in parts]
        if len(parts) == 1 and isinstance(number := parts[0][0], float) and number == 1:
            return Columns(index, starts[0])
        self.factors += [gathered(number) for number, _ in parts]
        return Weighted(index, starts[0], len(self.factors) - len(parts), len(parts))

    def _variance(self, observable: Any) -> Reading:
        index = self._exact([])
        if not is_constant(observable):
            square = qml.prod(observable, observable)
            return Spread(index, self._mean(observable), self._mean(square))
        return Columns(index, self.settings[index].add(Variance(fixed(observable, self._qubits))))

    def _exact(self, basis: list[Any]) -> int:
        for index, setting in enumerate(self.settings):
            if not setting.sampled and setting.basis == basis:
                return index
        self.settings.append(Setting(basis=basis))
        return len(self.settings) - 1

    def _sampled(self, wires: Sequence[Any], basis: list[Any]) -> int:
        """Measurements that agree on each wire's basis see the same shots, as in PennyLane."""
        wanted = {wire: [gate.hash for gate in basis if wire in gate.wires] for wire in wires}
        fitting = (
            index
            for index, setting in enumerate(self.settings)
            if setting.sampled and setting.wires | wanted == wanted | setting.wires
        )
        if (index := next(fitting, len(self.settings))) == len(self.settings):
            self.settings.append(Setting(sampled=True))
        setting = self.settings[index]
        setting.basis += [gate for gate in basis if gate.wires[0] not in setting.wires]
        setting.wires |= wanted
        return index

    def _on(self, wires: Any) -> tuple[int, ...]:
        return tuple(self._qubits[wire] for wire in wires)


def _has_one_basis(measurement: Any) -> bool:
    return measurement.obs is None or (
        is_constant(measurement.obs) and qml.pauli.is_pauli_word(measurement.obs)
    )
