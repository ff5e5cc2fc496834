"""What a circuit measures. In a matrix, a state or an outcome, the first qubit is the top bit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.wording import count
from qlego_core.circuit import checks
from qlego_core.circuit.checks import distinct, real, set_fields, several


@dataclass(frozen=True)
class Pauli:
    """The expectation of a Pauli string.

    Parameters
    ----------
    letters : str
        X, Y or Z for each qubit.
    qubits : sequence of int
        Where each letter acts.

    Examples
    --------
    >>> from qlego_core import Pauli
    >>> Pauli("ZX", [0, 3])  # Z on qubit 0 times X on qubit 3
    Pauli(letters='ZX', qubits=(0, 3))
    """

    letters: str
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        set_fields(self, qubits=distinct("A Pauli string", self.qubits))
        letters = several("A Pauli string's letters", self.letters, str)
        if len(letters) != len(self.qubits) or not set(letters) <= set("XYZ"):
            raise QlegoError(f"A Pauli string has one of X, Y, Z for each of its qubits: {self}.")


@dataclass(frozen=True)
class PauliSum:
    """The expectation of a weighted sum of Pauli strings.

    Parameters
    ----------
    terms : sequence of (float, Pauli)
        Each string after its weight.
    constant : float
        The weight of the identity.

    Examples
    --------
    >>> from qlego_core import Pauli, PauliSum
    >>> PauliSum([(0.5, Pauli("ZZ", (0, 1))), (-1, Pauli("X", (2,)))], constant=2).qubits
    (0, 1, 2)
    """

    terms: tuple[tuple[float, Pauli], ...]
    constant: float = 0.0

    def __post_init__(self) -> None:
        terms = several("The (weight, Pauli) pairs of a PauliSum", self.terms, tuple | list)
        if any(len(term) != 2 or not isinstance(term[1], Pauli) for term in terms):
            raise QlegoError(f"A PauliSum takes (weight, Pauli) pairs, not {terms}.")
        set_fields(self, terms=tuple((real("A weight", weight), pauli) for weight, pauli in terms))
        set_fields(self, constant=real("The constant", self.constant))

    @property
    def qubits(self) -> tuple[int, ...]:
        """The qubits that any string acts on."""
        return tuple(sorted({qubit for _, pauli in self.terms for qubit in pauli.qubits}))


@dataclass(frozen=True)
class Hermitian:
    """The expectation of a Hermitian matrix, measured as its sum of Pauli strings.

    Parameters
    ----------
    matrix : array_like
        Constant, of 2^k × 2^k.
    qubits : sequence of int
        The k qubits, at most 8. The first is the highest bit of a row's number.

    Examples
    --------
    >>> from qlego_core import Hermitian
    >>> Hermitian([[1, 2j], [-2j, 0]], (3,)).qubits
    (3,)
    """

    matrix: Any
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        set_fields(self, qubits=distinct("Hermitian", self.qubits))
        matrix = checks.square("Hermitian", self.matrix, len(self.qubits))
        if np.abs(matrix - matrix.conj().T).max() > checks.TOLERANCE * np.abs(matrix).max():
            raise QlegoError("The matrix of Hermitian must equal its conjugate transpose.")
        set_fields(self, matrix=checks.nested(matrix))


@dataclass(frozen=True)
class Projector:
    """The probability of finding some qubits in one state.

    Parameters
    ----------
    state : array_like
        A bit for each of the k qubits, or a vector of 2^k amplitudes and of length 1.
    qubits : sequence of int
        At most 8 for a vector.

    Examples
    --------
    >>> from qlego_core import Projector
    >>> Projector([1, 0], (0, 1))
    Projector(state=(1, 0), qubits=(0, 1))
    """

    state: Any
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        set_fields(self, qubits=distinct("Projector", self.qubits))
        state, width = checks.complex_array("A Projector's state", self.state), len(self.qubits)
        if state.shape == (width,) and np.isin(state, (0, 1)).all():
            state, most = state.real.astype(int), checks.MAX_VECTOR_QUBITS
        elif state.shape == (2**width,) and abs(np.linalg.norm(state) - 1) <= checks.TOLERANCE:
            most = checks.MAX_MATRIX_QUBITS
        else:
            raise QlegoError(
                f"On {count(width, 'qubit')}, a Projector takes {count(width, 'bit')}, "
                f"or {2**width} amplitudes "
                f"whose squares add up to 1: not {self.state!r}."
            )
        check_range("The number of qubits of this Projector", width, most)
        set_fields(self, state=tuple(state.tolist()))


Observable = Pauli | PauliSum | Hermitian | Projector


@dataclass(frozen=True)
class Variance:
    """⟨O²⟩ − ⟨O⟩².

    Parameters
    ----------
    observable : Pauli, PauliSum, Hermitian or Projector
        O.

    Examples
    --------
    >>> from qlego_core import Pauli, Variance
    >>> Variance(Pauli("Z", (2,))).qubits
    (2,)
    """

    observable: Observable

    def __post_init__(self) -> None:
        if not isinstance(self.observable, Observable):
            raise QlegoError(
                f"Variance takes a Pauli, PauliSum, Hermitian or Projector: {self.observable!r}."
            )

    @property
    def qubits(self) -> tuple[int, ...]:
        """The observable's."""
        return self.observable.qubits


@dataclass(frozen=True)
class Joint:
    """Some qubits, measured together in Z."""

    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        name = type(self).__name__
        set_fields(self, qubits=distinct(name, self.qubits))
        check_range(f"The number of qubits of {name}", len(self.qubits), checks.MAX_VECTOR_QUBITS)


class Probabilities(Joint):
    """2^k columns: the probability of each outcome of k qubits, or with shots its frequency.

    Parameters
    ----------
    qubits : sequence of int
        The first is the highest bit of a column's number.

    Examples
    --------
    >>> from qlego_core import Circuit, CircuitLayer, Gate, Probabilities
    >>> CircuitLayer(Circuit(2, [Gate("X", (0,))], [Probabilities((0, 1))]))().round().int()
    tensor([0, 0, 1, 0], dtype=torch.int32)
    """


class Counts(Joint):
    """2^k columns: how many shots gave each outcome. A circuit's only output, with no gradient.

    Parameters
    ----------
    qubits : sequence of int
        The first is the highest bit of a column's number.

    Examples
    --------
    >>> from qlego_core import Circuit, CircuitLayer, Counts, Gate
    >>> CircuitLayer(Circuit(1, [Gate("X", (0,))], [Counts((0,))]), shots=50)()
    tensor([ 0., 50.])
    """


class Samples(Joint):
    """Each shot's bits, as (..., shots, k). A circuit's only output, with no gradient.

    Parameters
    ----------
    qubits : sequence of int
        In the order of the bits.

    Examples
    --------
    >>> from qlego_core import Circuit, CircuitLayer, Gate, Samples
    >>> CircuitLayer(Circuit(2, [Gate("X", (0,))], [Samples((0, 1))]), shots=2)().tolist()
    [[1.0, 0.0], [1.0, 0.0]]
    """


Output = Observable | Variance | Probabilities | Counts | Samples


def columns_of(output: Output) -> int:
    if isinstance(output, Samples):
        return len(output.qubits)
    return 1 << len(output.qubits) if isinstance(output, Joint) else 1
