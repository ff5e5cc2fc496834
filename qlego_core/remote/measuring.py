"""A request's values, put together from bits or from a simulator, before and after mitigation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Request
from qlego_core.remote.mitigation import (
    Mitigation,
    Readout,
    mitigate,
    readout_of,
    weights_of,
    with_factors,
)
from qlego_core.simulator.shots import sample


@dataclass(frozen=True, eq=False)
class Measured:
    """Expectations before and after mitigation.

    Parameters
    ----------
    raw : numpy.ndarray
        (batch, observables), as measured.
    mitigated : numpy.ndarray or None
        With readout error undone, and under "zne" the gates' too. None if mitigation is off.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core.remote import Measured
    >>> Measured(np.array([[0.9]])).values
    array([[0.9]])
    """

    raw: Floats
    mitigated: Floats | None = None

    @property
    def values(self) -> Floats:
        """The mitigated values if there are any, or else the raw ones."""
        return self.raw if self.mitigated is None else self.mitigated


class Measures(Backend):
    """A backend that gives its values both before and after mitigation."""

    @abstractmethod
    def measure(self, request: Request, groups: int = 1) -> Measured:
        """The expectations. Each row's shots are read in so many `groups`, and each gives a row."""

    def run(self, request: Request) -> Floats:
        return self.measure(request).values


def strings_to_read(circuit: Circuit, mitigation: Mitigation) -> tuple[Pauli, ...]:
    """The outputs of a circuit that is lowered for a device, then those that mitigation needs."""
    circuit.bases()  # It refuses any other kind of output.
    strings = tuple(output for output in circuit.observables if isinstance(output, Pauli))
    return with_factors(strings) if mitigation else strings


class Tally:
    """Fills `measured` piece by piece. A piece is some of the rows, at one scale of the noise."""

    def __init__(self, request: Request, mitigation: Mitigation, groups: int) -> None:
        self._circuit, self._mitigation, self._groups = request.circuit, mitigation, groups
        self._strings = strings_to_read(request.circuit, False)
        shape = (2, groups * len(request.per_sample), len(self._strings))
        raw, mitigated = np.zeros(shape, request.per_sample.dtype)
        self.measured = Measured(raw, mitigated if mitigation else None)

    def add_bits(
        self, rows: Ints, scale: int, basis: str, bits: Sequence[Array], readout: Readout
    ) -> None:
        """From each row's shots in one basis, as (shots, qubits)."""
        columns = self._circuit.bases()[basis]
        strings = [self._strings[column] for column in columns]
        values = _means(bits, with_factors(strings) if self._mitigation else strings, self._groups)
        self._add(rows, scale, columns, values, readout)

    def add_simulated(
        self, rows: Ints, scale: int, backend: Backend, request: Request, calibration: Noise
    ) -> None:
        """From a backend with exact values. `request` has these rows, and this scale's noise."""
        read = strings_to_read(self._circuit, self._mitigation)
        seed = request.seed if scale == 1 else derive_seed(request.seed, "scale", scale)
        request = replace(request, circuit=replace(request.circuit, observables=read), seed=seed)
        values = sample(backend, request, self._groups)
        readout = readout_of(calibration, self._circuit.qubits)
        self._add(rows, scale, list(range(len(self._strings))), values, readout)

    def _add(
        self, rows: Ints, scale: int, columns: list[int], values: Floats, readout: Readout
    ) -> None:
        where = (self._groups * rows[:, None] + np.arange(self._groups)).reshape(-1, 1), columns
        if scale == 1:
            self.measured.raw[where] = values[:, : len(columns)]
        if self.measured.mitigated is not None:
            corrected = mitigate(values, [self._strings[column] for column in columns], readout)
            self.measured.mitigated[where] += weights_of(self._mitigation)[scale] * corrected


def _means(bits: Sequence[Array], strings: Sequence[Pauli], groups: int) -> Floats:
    """The mean of each string over each group of each row's shots, which are in its basis."""
    masks = np.zeros((bits[0].shape[1], len(strings)), dtype=np.float32)
    for column, pauli in enumerate(strings):
        masks[list(pauli.qubits), column] = 1
    means = []
    for shots in bits:
        # A service may return fewer shots than there are groups.
        odd = np.tile((shots @ masks).astype(np.int32) & 1, (-(-groups // len(shots)), 1))
        edges = np.arange(groups + 1) * len(odd) // groups
        means.append(np.add.reduceat(odd, edges[:-1]) / np.diff(edges)[:, None])
    return np.asarray(1.0 - 2.0 * np.concatenate(means))
