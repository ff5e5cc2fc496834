"""A parametrised Qiskit circuit as a torch module, on qlego's backends."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from torch import Tensor, nn

from qlego_core import (
    Backend,
    Circuit,
    CircuitLayer,
    Gate,
    Inspectable,
    Noise,
    QlegoError,
    Slot,
    Trace,
    layer_call,
)
from qlego_qiskit.expressions import formula_of
from qlego_qiskit.gates import Translation
from qlego_qiskit.observables import outputs_of
from qlego_qiskit.qubits import without_idle_qubits


class CircuitModule(Inspectable, nn.Module):
    """A translated circuit as a function of its inputs and of `weight`.

    `parameters` are the inputs and the weights, and `settings` are `CircuitLayer`'s.
    """

    def __init__(
        self,
        circuit: Any,
        translation: Translation,
        gates: Sequence[Gate],
        outputs: Sequence[Any],
        parameters: Sequence[Iterable[Any] | None],
        initial_weights: Any,
        **settings: Any,
    ) -> None:
        super().__init__()
        inputs, weights = _names(circuit, *parameters)
        self.num_inputs, self.num_weights = len(inputs), len(weights)
        self.weight = nn.Parameter(_initial(initial_weights, len(weights)))
        gates, self._angles = _traced(translation, gates, inputs, weights)
        width = max([circuit.num_qubits, *(max(gate.qubits) + 1 for gate in gates)])
        whole = Circuit(width, gates, tuple(outputs))
        if circuit.layout is not None:
            whole = without_idle_qubits(gates, outputs)
        # The generator is put back, so that later layers start as they did beside a connector.
        with torch.random.fork_rng(devices=[]):
            self.run = CircuitLayer(whole, **settings)

    @layer_call
    def forward(self, input_data: Tensor | None = None) -> Tensor:
        """The outputs, as (..., columns). A circuit with no inputs takes no argument."""
        weight, circuit = self.weight, self.run.circuit
        inputs = weight.new_zeros(0) if input_data is None else input_data
        if not isinstance(inputs, Tensor) or inputs.shape[-1:] != (self.num_inputs,):
            found = tuple(inputs.shape) if isinstance(inputs, Tensor) else type(inputs).__name__
            raise QlegoError(
                f"The layer takes a torch tensor of shape (..., {self.num_inputs}), not {found}."
            )
        if inputs.is_complex() or weight.shape != (self.num_weights,):
            raise QlegoError(f"The layer takes real inputs, and {self.num_weights} weights.")
        rows = inputs.reshape(inputs.shape[:-1].numel(), self.num_inputs).cpu()
        angles = self._angles(rows, weight.cpu())
        assert angles is not None
        own, shared = angles
        own = own.expand(len(rows), circuit.sample_slots)
        values: Tensor = self.run(own, shared).to(inputs.device, weight.dtype)
        return values.reshape(*inputs.shape[:-1], circuit.columns)

    def _example(self) -> tuple[Tensor, ...]:
        return (torch.linspace(0.1, 0.9, 3)[:, None].expand(3, self.num_inputs),)

    # A connector stores its weight under a second name too.
    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        if f"{prefix}weight" in state:
            state[f"{prefix}_weights"] = state[f"{prefix}weight"]

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        state.pop(f"{prefix}_weights", None)
        super()._load_from_state_dict(state, prefix, *rest)


class TorchLayer(CircuitModule):
    """A Qiskit circuit as a torch module, from (..., inputs) to (..., observables).

    It means what ``TorchConnector(EstimatorQNN(..., input_gradients=True))`` does, and has the same
    `weight` and `state_dict`. Its values are exact unless `shots` is given, and have the weight's
    dtype. The circuit is read once, when the layer is made.

    Parameters
    ----------
    circuit : qiskit.QuantumCircuit
        Measurements at its end are ignored.
    input_params, weight_params : sequence of qiskit.circuit.Parameter
        In the order of an input's columns, and of `weight`. Together they are all of the circuit's.
    observables : SparsePauliOp, Pauli, Operator, str or a sequence of them, optional
        The last letter of a label is qubit 0. The default is the product of Z on every qubit.
    initial_weights : array_like, optional
        The default is uniform from -1 to 1.
    backend, noise, shots, gradient, seed, options
        As for `qlego_core.CircuitLayer`.

    Examples
    --------
    >>> import torch
    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> from qlego_qiskit import TorchLayer
    >>> encoding, ansatz = zz_feature_map(2), real_amplitudes(2)
    >>> layer = TorchLayer(
    ...     encoding.compose(ansatz),
    ...     input_params=encoding.parameters,
    ...     weight_params=ansatz.parameters,
    ... )
    >>> layer(torch.rand(5, 2)).shape
    torch.Size([5, 1])
    """

    def __init__(
        self,
        circuit: Any,
        *,
        input_params: Iterable[Any] | None = None,
        weight_params: Iterable[Any] | None = None,
        observables: Any = None,
        initial_weights: Any = None,
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise QlegoError(f"TorchLayer takes a QuantumCircuit, not a {type(circuit).__name__}.")
        if circuit.layout is not None and observables is None:
            raise QlegoError(
                "The circuit has been laid out on a device's qubits. Give it as it was before "
                "transpiling, or give observables on the new qubits."
            )
        translation = Translation(circuit)
        super().__init__(
            circuit,
            translation,
            translation.gates,
            outputs_of(observables, circuit.num_qubits),
            (input_params, weight_params),
            initial_weights,
            backend=backend,
            noise=noise,
            shots=shots,
            gradient=gradient,
            seed=seed,
            options=options,
        )


def _names(circuit: Any, *given: Iterable[Any] | None) -> list[list[str]]:
    """The names of the inputs and of the weights, which must share out the circuit's parameters."""
    groups = [[] if g is None else [g] if isinstance(g, Parameter) else list(g) for g in given]
    counts, own = Counter(member for group in groups for member in group), set(circuit.parameters)
    problems = {
        "name what is no parameter of the circuit": [p for p in counts if p not in own],
        "name a parameter twice": [p for p, count in counts.items() if count > 1],
        "leave out a parameter of the circuit": [p for p in circuit.parameters if p not in counts],
    }
    for problem, found in problems.items():
        if found:
            raise QlegoError(f"input_params and weight_params {problem}: {found[0]}.")
    return [[parameter.name for parameter in group] for group in groups]


def _initial(given: Any, count: int) -> Tensor:
    if given is None:
        return torch.empty(count).uniform_(-1, 1)
    weights = torch.as_tensor(given, dtype=torch.get_default_dtype()).detach().clone()
    if weights.shape != (count,):
        raise QlegoError(f"initial_weights has the shape {tuple(weights.shape)}, not ({count},).")
    return weights


def _traced(
    translation: Translation, gates: Sequence[Gate], inputs: Sequence[str], weights: Sequence[str]
) -> tuple[tuple[Gate, ...], Trace]:
    """The gates, and the way to their per-sample and shared slots from the inputs and weights."""
    formulas: tuple[list[Any], list[Any]] = [], []
    slots, trained = [], set(weights)
    for place, angle in enumerate(translation.angles):
        # A state's entries must stay side by side, whatever each is made of.
        shared = place not in translation.amplitudes and all(
            parameter.name in trained for parameter in angle.parameters
        )
        slots.append(Slot(len(formulas[shared]), shared=shared))
        formulas[shared].append(formula_of(angle, torch))

    def angles(x: Tensor, w: Tensor) -> list[Tensor]:
        values = dict(zip([*inputs, *weights], [*x, *w], strict=True))
        return [torch.stack([f(values) for f in kind]) if kind else w[:0] for kind in formulas]

    placed = tuple(
        replace(gate, angle=slots[gate.angle.index]) if isinstance(gate.angle, Slot) else gate
        for gate in gates
    )
    examples = (torch.linspace(0.1, 0.4, len(names)).double() for names in (inputs, weights))
    return placed, Trace(angles, *examples)
