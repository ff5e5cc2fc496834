"""Qiskit Machine Learning's networks as torch modules, on qlego's backends."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from torch import Tensor

from qlego_core import Backend, Noise, Probabilities, QlegoError
from qlego_qiskit.gates import Translation
from qlego_qiskit.layer import CircuitModule
from qlego_qiskit.observables import outputs_of
from qlego_qiskit.qubits import with_readings


class TorchConnector(CircuitModule):
    """Qiskit Machine Learning's `TorchConnector`, with the same `weight` and `state_dict`.

    It reads the network's circuit, observables and `interpret` once, and runs them on a qlego
    backend in place of the network's primitive and gradient. So its values are exact unless `shots`
    is given. They have the weight's dtype.

    Parameters
    ----------
    neural_network : EstimatorQNN or SamplerQNN
        Its inputs get gradients only if it has ``input_gradients=True``.
    initial_weights : array_like, optional
        The default is uniform from -1 to 1.
    sparse : bool, optional
        Whether the output is a sparse tensor. By default it is if the network's is.
    backend : str or Backend, optional
        By default ``sim``, if the network's own primitive simulates with no noise.
    noise, shots, gradient, seed, options
        As for `qlego_core.CircuitLayer`.

    Examples
    --------
    >>> import torch
    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> from qiskit_machine_learning.neural_networks import SamplerQNN
    >>> from qlego_qiskit import TorchConnector
    >>> encoding, ansatz = zz_feature_map(3), real_amplitudes(3)
    >>> network = SamplerQNN(
    ...     circuit=encoding.compose(ansatz),
    ...     input_params=encoding.parameters,
    ...     weight_params=ansatz.parameters,
    ...     interpret=lambda outcome: outcome.bit_count() % 2,
    ...     output_shape=2,
    ... )
    >>> TorchConnector(network)(torch.rand(5, 3)).shape
    torch.Size([5, 2])
    """

    def __init__(
        self,
        neural_network: Any,
        initial_weights: Any = None,
        sparse: bool | None = None,
        *,
        backend: str | Backend | None = None,
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        network = neural_network
        primitive = getattr(network, "sampler", None) or getattr(network, "estimator", None)
        if primitive is None:
            raise QlegoError(
                "TorchConnector takes an EstimatorQNN or a SamplerQNN, not a "
                f"{type(network).__name__}. A circuit goes in qlego_qiskit.TorchLayer."
            )
        if backend is None and noise is None and not _is_ideal(primitive):
            raise QlegoError(
                f"The network's {type(primitive).__name__} may have noise or be a device, and "
                'TorchConnector runs on a backend of its own. Say which: backend="sim" is exact, '
                'and takes noise=; backend="heron" is IBM\'s.'
            )
        circuit = network.circuit
        translation = Translation(circuit)
        gates, outputs, classes = translation.gates, tuple[Any, ...](), None
        if hasattr(network, "sampler"):
            gates, readings = with_readings(translation)
            bits = _outcome_bits(circuit, readings)
            qubits = sorted({qubit for qubit in bits if qubit is not None}) or [0]
            outputs = (Probabilities(tuple(qubits[::-1])),)
            classes = _classes(network, [q if q is None else qubits.index(q) for q in bits], qubits)
        super().__init__(
            circuit,
            translation,
            gates,
            outputs or outputs_of(network.observables, circuit.num_qubits),
            (network.input_params, network.weight_params),
            initial_weights,
            backend=backend or "sim",
            noise=noise,
            shots=shots,
            gradient=gradient,
            seed=seed,
            options=options,
        )
        self.neural_network, self._classes = network, classes
        self.sparse = network.sparse if sparse is None else sparse
        self._output_shape = tuple(network.output_shape)

    def forward(self, input_data: Tensor | None = None) -> Tensor:
        """From (..., inputs) to (..., *output_shape). A network with no inputs takes none."""
        if isinstance(input_data, Tensor) and not self.neural_network.input_gradients:
            input_data = input_data.detach()
        values = super().forward(input_data)
        if self._classes is not None:
            batch = values.shape[:-1]
            totals = values.new_zeros(*batch, int(np.prod(self._output_shape)))
            totals = totals.index_add(-1, self._classes.to(values.device), values)
            values = totals.reshape(*batch, *self._output_shape)
        return values.to_sparse() if self.sparse else values


def _is_ideal(primitive: Any) -> bool:
    """Whether it is known to simulate with no noise but that of its shots."""
    simulator = getattr(primitive, "_backend", None)
    if type(simulator).__name__ == "AerSimulator":
        return not simulator.options.noise_model  # type: ignore[union-attr]
    statevector = isinstance(primitive, StatevectorEstimator | StatevectorSampler)
    return statevector or getattr(primitive, "is_ideal", False)


def _outcome_bits(circuit: Any, readings: Mapping[int, int]) -> list[int | None]:
    """The qubit behind each bit of the number that `interpret` is given, the lowest first."""
    every = list(range(circuit.num_qubits))
    register = next((each for each in circuit.cregs if each.name == "meas"), circuit.clbits)
    bits = [readings.get(circuit.find_bit(bit).index) for bit in register]
    if bits and bits != every:
        return bits
    return [*(circuit.layout.final_index_layout() if circuit.layout else every)]


def _classes(network: Any, places: list[int | None], qubits: list[int]) -> Tensor:
    """For each outcome of the measured qubits, its place in the flattened output."""
    outcomes = np.arange(2 ** len(qubits))
    numbers = np.zeros_like(outcomes)
    for bit, place in enumerate(places):
        if place is not None:
            numbers |= (outcomes >> place & 1) << bit
    shape = tuple(network.output_shape)
    flat = np.arange(np.prod(shape)).reshape(shape)
    classes = []
    for number in numbers.tolist():
        key = network.interpret(number)
        try:
            classes.append(flat[tuple(map(int, np.atleast_1d(key)))].item())
        except (IndexError, ValueError):
            raise QlegoError(
                f"interpret({number}) is {key}, which is no place in an output of shape {shape}."
            ) from None
    return torch.tensor(classes)
