"""A head whose circuit comes from a function, and which opens again without it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.drawing import WrittenGate, as_written
from qlego_core.execution.tracing.trace import Trace
from qlego_core.protocols.trained import QuantumHead

Ansatz = Callable[[Tensor, Tensor], tuple[Circuit, Sequence[Tensor]]]

# Near the identity, the first gradients are large at any width.
_INITIAL_SPREAD = 0.1
# Far enough out to meet a clip or a branch, which small angles would miss.
_PROBE_SPREADS = (0.1, 3.0, 30.0, 3000.0)


@dataclass(frozen=True)
class _Affine:
    """`offset` plus, for each term, its scale times the value at its position."""

    terms: dict[int, float]
    offset: float

    def at(self, values: Floats) -> float:
        return float(self.offset + sum(scale * values[k] for k, scale in self.terms.items()))


class TracedHead(QuantumHead):
    """A base for heads whose angles are any torch function of their weights and inputs.

    Its `build` calls `trace`, and the rest is supplied. `weights` is flat. A run stores the gates
    and the angles' arithmetic, so it opens without the function, and runs none of its code.

    Examples
    --------
    >>> from qlego_core import Circuit, Gate, QuantumLayer, Slot, TracedHead
    >>> class Scaled(TracedHead):
    ...     def build(self, encoding, layers):
    ...         circuit = Circuit(encoding.qubits, [Gate("RX", (0,), Slot(0))])
    ...         return self.trace(lambda w, x: (circuit, [w[0] * x[0]]), 1, encoding, "Scaled")
    >>> QuantumLayer(2, 1, head=Scaled()).weights.shape
    torch.Size([1])
    """

    weights: nn.Parameter
    name: str | None = None
    """What reports call the ansatz, once it is traced."""
    written: Sequence[WrittenGate] = ()
    """The gates that reports draw: the encoder's and then any `written` ones, or else none."""
    # Defaults, which a head pickled before it had these falls back on.
    _computed = 0
    _trace: Trace | None = None

    def trace(
        self,
        ansatz: Ansatz,
        weights: int,
        encoding: Circuit,
        name: str,
        written: Sequence[WrittenGate] = (),
    ) -> Circuit:
        """Make the weights, and return the encoding followed by the ansatz.

        Parameters
        ----------
        ansatz : callable
            Takes the flat weights and one sample's encoder angles. Returns a circuit, always the
            same, and a tensor of one number for each of its slots: ``Slot(i)`` reads the i-th.
        weights : int
            How many weights it takes. Those that no gate reads may be left out.
        encoding : Circuit
            The encoder's circuit.
        name : str
            What messages and reports call the ansatz.
        written : sequence of (str, tuple of int, str), optional
            Its gates as their author wrote them, for reports: each one's name, its qubits, and
            whether its angles read the "sample", the "shared" weights, "both" or "nothing".
        """
        circuit, forms = _affine_forms(ansatz, weights, encoding.sample_slots, name)
        computed = [index for index, form in enumerate(forms) if form is None]
        read = {k for form in forms if form for k in form.terms if k < weights}
        used = range(weights) if computed else sorted(read)
        if not used:
            raise QlegoError(f"No gate of {name} depends on its weights, so it can't learn.")
        slots = {k: Slot(index, shared=True) for index, k in enumerate(used)}
        inputs = encoding.sample_slots + len(computed)
        slots |= {weights + index: Slot(index) for index in range(inputs)}
        # Each computed angle is a further input, after the encoder's.
        places = iter(range(weights + encoding.sample_slots, weights + inputs))
        filled = [form or _Affine({next(places): 1.0}, 0.0) for form in forms]
        gates = [part for gate in circuit.gates for part in _with_slots(gate, filled, slots)]
        if computed:
            self._trace = _traced(ansatz, computed, weights, encoding.sample_slots, name)
        whole = replace(
            circuit, gates=(*encoding.gates, *gates), sample_slots=inputs, shared_slots=len(used)
        )
        self.name = name.rpartition(":")[2]
        self.written = [*map(as_written, encoding.gates), *written] if written else ()
        return self._adopt(whole, encoding)

    def rebuild(self, encoding: Circuit, layers: int, saved: Circuit) -> Circuit:
        """From the saved gates alone: the options may be a stranger's, and name any code."""
        gates = (*encoding.gates, *saved.gates[len(encoding.gates) :])
        return self._adopt(replace(saved, gates=gates), encoding)

    def forward(self, features: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        if not self._computed:
            return angles, self.weights
        if self._trace is None:
            # Rebuilt, and still waiting for its state.
            return pad(angles, (0, self._computed), value=torch.nan), self.weights
        if (results := self._trace(self.weights, angles)) is None:
            raise QlegoError(
                "The head's function branches on a weight or an input, and would now go another "
                "way than when it was traced. Write the branch with torch.where."
            )
        computed = results[0].to(angles.dtype).expand(len(angles), -1)
        return torch.cat([angles, computed], dim=1), self.weights

    def _adopt(self, circuit: Circuit, encoding: Circuit) -> Circuit:
        self.weights = nn.Parameter(_INITIAL_SPREAD * torch.randn(circuit.shared_slots))
        self._computed = circuit.sample_slots - encoding.sample_slots
        if self._computed:
            stored = self._trace._to_bytes() if self._trace else b""
            self.register_buffer("arithmetic", torch.tensor(list(stored), dtype=torch.uint8))
        return circuit

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        if self._computed and (stored := state.get(f"{prefix}arithmetic")) is not None:
            self._trace = Trace._from_bytes(stored.numpy().tobytes())
            self.arithmetic = torch.empty_like(stored)
        super()._load_from_state_dict(state, prefix, *rest)


def _affine_forms(
    ansatz: Ansatz, weights: int, inputs: int, name: str
) -> tuple[Circuit, list[_Affine | None]]:
    """The circuit, and each value as a sum over the weights and then the inputs, where it is one.

    Such values need no arithmetic of their own: a slot scales and shifts what it reads.
    """
    random = np.random.default_rng(0)
    with torch.inference_mode(False), torch.enable_grad():
        leaves = torch.tensor(random.standard_normal(weights + inputs), requires_grad=True)
        circuit, values = ansatz(leaves[:weights], leaves[weights:])
        forms = [_linearise(value, leaves) for value in values]
    for spread in _PROBE_SPREADS:
        point = spread * random.standard_normal(weights + inputs)
        with torch.enable_grad():
            other, values = ansatz(*torch.tensor(point).tensor_split([weights]))
        if any(value.requires_grad for value in values):
            raise QlegoError(
                f"{name} reads a trainable tensor that is none of its weights, and that the head "
                "wouldn't train. Detach it, or make it one of the weights."
            )
        if other != circuit:
            raise QlegoError(
                f"The gates of {name} change with its weights, or from call to call. "
                "A head has one circuit: take out the branch, or fix the seed."
            )
        forms = [
            form if form and abs(value.item() - form.at(point)) < 1e-6 * (1 + spread) else None
            for form, value in zip(forms, values, strict=True)
        ]
    return circuit, forms


def _linearise(value: Tensor, leaves: Tensor) -> _Affine | None:
    if not value.requires_grad:
        return _Affine({}, value.item())
    (slopes,) = torch.autograd.grad(value.sum(), leaves, retain_graph=True, materialize_grads=True)
    gradient = slopes.numpy()
    linear = _Affine({int(k): _tidy(gradient[k]) for k in np.flatnonzero(gradient)}, 0.0)
    return replace(linear, offset=_tidy(value.item() - linear.at(leaves.detach().numpy())))


def _tidy(number: float) -> float:
    """Without rounding noise, so that every machine builds the same circuit."""
    return round(float(number), 10) + 0.0


def _with_slots(gate: Gate, forms: list[_Affine], slots: dict[int, Slot]) -> Iterator[Gate]:
    """A sum of several terms becomes as many rotations about the same axis."""
    if not isinstance(read := gate.angle, Slot):
        yield gate
        return
    form = forms[read.index]
    offset = read.scale * form.offset + read.offset
    terms = [replace(slots[k], scale=read.scale * scale) for k, scale in form.terms.items()]
    angles: list[Slot | float] = (
        [replace(terms[0], offset=offset), *terms[1:]] if terms else [offset]
    )
    yield from (replace(gate, angle=angle) for angle in angles)


def _traced(ansatz: Ansatz, wanted: list[int], weights: int, inputs: int, name: str) -> Trace:
    def computed(*arguments: Tensor) -> list[Tensor]:
        values = ansatz(*arguments)[1]
        return [torch.stack([values[index].reshape(()) for index in wanted])]

    random = np.random.default_rng(0)
    point = torch.tensor(random.uniform(0.1, 0.9, weights + inputs)).tensor_split([weights])
    try:
        trace = Trace(computed, *point)
    except QlegoError as error:
        raise QlegoError(f"{name} {error}, so its angles can't be traced.") from error
    probes = torch.tensor(3 * random.standard_normal((64, weights + inputs)))
    if trace(*probes.tensor_split([weights], dim=1)) is None:
        raise QlegoError(f"{name} branches on a weight or an input. Write that with torch.where.")
    return trace
