"""Circuits as torch modules: any circuit, and a quantum head with its weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import DrawnSeed, derive_seed
from qlego_core.api.inspecting import Inspectable
from qlego_core.blocks.encoders import TensorProduct
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Samples
from qlego_core.execution.autograd import torch_call
from qlego_core.execution.compiled import CompiledCircuit
from qlego_core.execution.redirection import layer_call
from qlego_core.migrations.layers import upgraded
from qlego_core.protocols.backend import Backend
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import QuantumHead
from qlego_core.registry.making import make_block
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import OptionValue
from qlego_core.runs.config import RunConfig
from qlego_core.training.model import seeded_torch


class CircuitLayer(Inspectable, nn.Module):
    """A circuit as a torch function of its slots, called as ``layer(per_sample, shared)``.

    It has no parameters of its own, and has derivatives of every order in both arguments. Its
    `compiled` is the same function of NumPy arrays.

    Parameters
    ----------
    circuit : Circuit
        What to run. Whatever the backend doesn't run itself is lowered.
    backend : str or Backend
        Where to run it.
    noise : str or Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    shots : int, optional
        By default the values are exact, where the backend has exact ones.
    gradient : {"exact", "parameter-shift", "spsa", "twin", "offline"}, optional
        By default the best that the backend has, and "offline" for a remote one.
    seed : int, optional
        For shots and sampled noise. By default one is drawn from torch's global generator.
    options : mapping, optional
        The backend's, such as ``{"backend.max_usd": 5}``.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import Circuit, CircuitLayer, Gate, Probabilities, Slot
    >>> gates = [Gate("RY", (0,), Slot(0)), Gate("CRX", (0, 1), Slot(0, shared=True))]
    >>> layer = CircuitLayer(Circuit(2, gates, [Probabilities((1,))]))
    >>> layer(torch.tensor([[torch.pi / 2]]), torch.tensor([torch.pi / 2]))
    tensor([[0.7500, 0.2500]])
    """

    def __init__(
        self,
        circuit: Circuit,
        *,
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        options: Mapping[str, OptionValue] | None = None,
    ) -> None:
        super().__init__()
        self.compiled = CompiledCircuit(
            circuit,
            backend,
            noise=noise,
            shots=shots,
            gradient=gradient,
            seed=_drawn(seed),
            options=options,
        )
        self.compiled.plan(batch=1)

    def __getstate__(self) -> dict[str, Any]:
        """What torch keeps of any module, with plain arguments in place of the compiled circuit."""
        return vars(self) | {"format": 1, "compiled": self.compiled.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, compiled = dict(upgraded(state)), object.__new__(CompiledCircuit)
        del state["format"]
        compiled.__setstate__(state["compiled"])
        super().__setstate__(state | {"compiled": compiled})  # type: ignore[no-untyped-call]

    @property
    def circuit(self) -> Circuit:
        """The circuit, as it was given."""
        return self.compiled.circuit

    @property
    def estimated_error(self) -> float:
        """What `sim` estimates for the latest call's worst value, apart from shot noise.

        It is 0 for an exact method, and on any other backend.
        """
        return float(getattr(self.compiled.backend.instance, "estimated_error", 0.0))

    def with_circuit(self, circuit: Circuit) -> CircuitLayer:
        """A layer for another circuit, which shares this one's settings, cap and journal."""
        other = CircuitLayer.__new__(CircuitLayer)
        nn.Module.__init__(other)
        other.compiled = self.compiled.with_circuit(circuit)
        other.compiled.plan(batch=1)
        return other

    @layer_call
    def forward(self, per_sample: Tensor | None = None, shared: Tensor | None = None) -> Tensor:
        """From (..., sample_slots) and (shared_slots,) to (..., columns), in their common dtype.

        Either may be left out if the circuit has no such slots. Samples give (..., shots, qubits).
        """
        compiled = self.compiled
        circuit = compiled.circuit
        if not (isinstance(per_sample, Tensor) and isinstance(shared, Tensor)):
            per_sample, shared = _both(per_sample, shared)
        if per_sample.dtype is not shared.dtype or not per_sample.dtype.is_floating_point:
            per_sample, shared = _promoted(per_sample, shared)
        shape = per_sample.shape
        if not shape or (shape[-1], *shared.shape) != (circuit.sample_slots, circuit.shared_slots):
            raise QlegoError(
                f"The circuit takes per_sample of shape (..., {circuit.sample_slots}) and shared "
                f"of ({circuit.shared_slots},), not {tuple(shape)} and {tuple(shared.shape)}."
            )
        if len(shape) == 2:
            values = torch_call(compiled, per_sample, shared)
        else:
            values = torch_call(compiled, per_sample.reshape(shape[:-1].numel(), shape[-1]), shared)
            values = values.reshape(*shape[:-1], values.shape[1])
        if isinstance(circuit.observables[0], Samples):
            return values.reshape(*shape[:-1], compiled.shots or 1, circuit.columns)
        return values

    def _example(self) -> tuple[Tensor, ...]:
        return torch.ones(3, self.circuit.sample_slots), torch.ones(self.circuit.shared_slots)

    def extra_repr(self) -> str:
        circuit, backend = self.circuit, self.compiled.backend.name
        return f"qubits={circuit.qubits}, gates={len(circuit.gates)}, backend={backend}"


class QuantumLayer(CircuitLayer):
    """RY angles (..., qubits) to a head's expectations: ⟨Z⟩ on each qubit for most.

    It is differentiable in its input and in the head's parameters. The circuit always runs where
    the backend runs it, and the result comes back on the input's device, in the layer's dtype.

    Parameters
    ----------
    qubits, layers : int
        The circuit's width, and the head's depth.
    head : str or QuantumHead
        The trained circuit.
    backend, noise, shots, gradient
        As for `CircuitLayer`.
    seed : int, optional
        For the first weights too. By default one is drawn from torch's global generator.
    dtype : torch.dtype, optional
        torch.float32 or torch.float64. By default the latter only if it is torch's default.
    options : mapping, optional
        The head's and the backend's, such as ``{"head.entangler": "ring"}``.

    Examples
    --------
    >>> import torch
    >>> from qlego_core import QuantumLayer
    >>> model = torch.nn.Sequential(torch.nn.Linear(10, 4), QuantumLayer(4, 2, head="reupload"))
    >>> model(torch.rand(32, 10)).shape
    torch.Size([32, 4])
    """

    def __init__(
        self,
        qubits: int,
        layers: int,
        *,
        head: str | QuantumHead = "vqc",
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        dtype: torch.dtype | None = None,
        options: Mapping[str, OptionValue] | None = None,
    ) -> None:
        seed, options = _drawn(seed), options or {}
        RunConfig.from_flags({"qubits": qubits, "layers": layers, "seed": seed})
        dtype = dtype or torch.promote_types(torch.get_default_dtype(), torch.float32)
        if dtype not in (torch.float32, torch.float64):
            raise QlegoError(
                f"QuantumLayer computes in torch.float32 or torch.float64, not {dtype}."
            )
        own = {k: v for k, v in options.items() if k.startswith("head.") and k != "head.readout"}
        with seeded_torch(derive_seed(seed, "initial weights")):
            block = make_block("head", head, by_kind(own)["head"])
            if not isinstance(block.instance, QuantumHead):
                other = (
                    "fitted by solving" if isinstance(block.instance, SolvedHead) else "classical"
                )
                raise QlegoError(f"QuantumLayer needs a quantum head, and {block.name} is {other}.")
            circuit = block.instance.build(TensorProduct().build(qubits), layers)
            if block.instance.layer_before_encoder(qubits) is not None:
                raise QlegoError(
                    f"QuantumLayer is the circuit alone, and {block.name} has a classical layer "
                    "before it. Put torch.nn.Linear layers around another head."
                )
        rest = {key: value for key, value in options.items() if key not in own}
        super().__init__(
            circuit,
            backend=backend,
            noise=noise,
            shots=shots,
            gradient=gradient,
            seed=seed,
            options=rest,
        )
        self.head = block.instance.to(dtype)
        self._description = f"qubits={qubits}, layers={layers}, head={block.name}"

    @property
    def weights(self) -> nn.Parameter:
        """The head's angles: (layers, qubits, 3) for `vqc` and `reupload`.

        Assigning a Parameter replaces it. Any other array is copied into it.
        """
        return cast(nn.Parameter, self.head.weights)

    def __setattr__(self, name: str, value: Any) -> None:
        # A property's setter would never see a Parameter, which torch registers first.
        if name != "weights":
            super().__setattr__(name, value)
            return
        weights, given = self.weights, torch.as_tensor(value)
        if given.shape != weights.shape:
            raise QlegoError(
                f"The weights have the shape {tuple(weights.shape)}, not {tuple(given.shape)}."
            )
        if isinstance(value, nn.Parameter):
            self.head.weights = value
        elif given.requires_grad and torch.is_grad_enabled():
            raise QlegoError(
                "A copy into the weights would cut this tensor's gradient. Detach it, or keep the "
                'gradient with torch.func.functional_call(layer, {"head.weights": tensor}, angles).'
            )
        else:
            with torch.no_grad():
                weights.copy_(torch.as_tensor(value, dtype=weights.dtype))

    @layer_call
    def forward(self, angles: Tensor) -> Tensor:  # type: ignore[override]
        """The head's outputs, as (..., columns)."""
        qubits, head = self.compiled.circuit.qubits, self._modules["head"]
        assert head is not None
        if (shape := _tensor(angles).shape)[-1:] != (qubits,):
            raise QlegoError(
                f"The layer takes {qubits} angles a sample, not the shape {tuple(shape)}."
            )
        rows = angles if len(shape) == 2 else angles.reshape(-1, qubits)
        # The quick way to a head's first parameter, which the hot loop of a tiny circuit notices.
        first = next(iter(head._parameters.values()), None)
        weights: Tensor = next(head.parameters(), rows) if first is None else first
        if rows.dtype is not weights.dtype or rows.device != weights.device:
            rows = rows.to(weights)
        values = super().forward(*head(rows, rows))
        if len(shape) != 2:
            values = values.reshape(*shape[:-1], *values.shape[1:])
        return values if rows is angles else values.to(angles.device)

    def _example(self) -> tuple[Tensor, ...]:
        return (torch.ones(3, self.circuit.qubits),)

    def extra_repr(self) -> str:
        return f"{self._description}, backend={self.compiled.backend.name}"


def _drawn(seed: int | None) -> int:
    return DrawnSeed(torch.randint(2**31, ())) if seed is None else seed


def _tensor(given: object) -> Tensor:
    if not isinstance(given, Tensor):
        raise QlegoError(
            f"The layer takes torch tensors, and got {type(given).__name__}. "
            "Give torch.as_tensor(values)."
        )
    return given


def _both(per_sample: object, shared: object) -> tuple[Tensor, Tensor]:
    """What is left out is empty."""
    given = [_tensor(each) for each in (per_sample, shared) if each is not None]
    empty = given[0].new_zeros(0) if given else torch.zeros(0)
    return empty if per_sample is None else given[0], empty if shared is None else given[-1]


def _promoted(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(first.dtype, second.dtype)
    if dtype.is_complex:
        raise QlegoError("Slots are real. For STATE, give torch.view_as_real(state).flatten(-2).")
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return first.to(dtype), second.to(dtype)
