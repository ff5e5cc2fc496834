"""A model as a function of one flat vector of weights, with exact values from `sim`.

Backends sum a batch's gradient in the shared slots. To get each sample's own in one request, every
sample is given its own copy of the weights, and the shared slots become per-sample ones.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.execution.executor import Executor
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Weights
from qlego_core.training.model import QuantumModel

# Rough figures, which turn the simulator's forecast into seconds of one core. Sizes are planned
# from them and never from a clock, so that a result doesn't depend on the machine's load.
_CYCLES_A_SECOND = 2e9
_TORCH_SECONDS = 2e-5  # for a sample in a batch
OWN_WEIGHTS_SECONDS = 6e-4  # more, for a sample with its own weights


class Surface:
    """It never changes the model's weights, and sends nothing to a device: the twin stands in."""

    def __init__(self, assembly: Assembly) -> None:
        self.model = assembly.model.eval()
        self._shapes = {n: p.shape for n, p in self.model.named_parameters() if p.requires_grad}
        self.names, self.size = list(self._shapes), sum(s.numel() for s in self._shapes.values())
        self._seed, executor = assembly.spec.seed, assembly.executor
        self._simulator = executor.twin if executor and executor.backend.name != "sim" else executor
        self.noise = self._simulator.noise if self._simulator else Noise()

    @cached_property
    def gradient_seconds(self) -> float:
        """About how long one sample's gradient takes."""
        if self._simulator is None:
            return _TORCH_SECONDS
        # Imported here because it loads numba, which a classical head never needs.
        from qlego_core.simulator.planner import Settings, compile_circuit

        given = self._simulator.backend.options
        options: Any = {name: value for name, value in given.items() if name != "mitigation"}
        circuit, dtype = self._simulator.sent, np.dtype(np.float32)
        method = compile_circuit(circuit, self.noise, dtype, Settings(**options)).method
        return _TORCH_SECONDS + method.cost / method.tile / _CYCLES_A_SECOND

    def flat(self, weights: Weights) -> Tensor:
        return torch.cat([torch.tensor(weights[name]).flatten() for name in self._shapes])

    def executor(
        self, shots: int | None = None, noise: Noise | None = None, circuit: Circuit | None = None
    ) -> Executor:
        """Each one starts from the same seed, so that sampled noise cancels in a difference."""
        assert self._simulator is not None
        circuit, noise = circuit or self._simulator.circuit, self.noise if noise is None else noise
        return Executor(circuit, self._simulator.backend, noise=noise, shots=shots, seed=self._seed)

    def logits(self, weights: Tensor, x: Tensor) -> Tensor:
        executor = self.executor() if self._simulator else None
        logits: Tensor = functional_call(self.model, self._named(weights), (x, executor))
        return logits

    def own_logits(self, weights: Tensor, x: Tensor) -> Tensor:
        """The logits of each row of `x`, under the same row of `weights`."""
        if self._simulator is None:
            return torch.cat([self.logits(w, row[None]) for w, row in zip(weights, x, strict=True)])
        if isinstance(self.model, QuantumModel) and self.model.front:
            rows = zip(map(self._named, weights), x, strict=True)
            x = torch.stack([self._call("front", named, row) for named, row in rows])
        pairs = zip(weights, self.own_expectations(weights, x), strict=True)
        return torch.cat([self._call("readout", self._named(w), row[None]) for w, row in pairs])

    def own_expectations(self, weights: Tensor, x: Tensor) -> Tensor:
        """As `own_logits`, from the encoder's features and before the readout."""
        rows = []
        for named, features in zip(map(self._named, weights), x[:, None], strict=True):
            angles = self._call("encoder", named, features)
            per_sample, shared = self._call("head", named, features, angles)
            rows.append(torch.cat([per_sample[0], shared]))
        return self.executor(circuit=self._all_per_sample)(torch.stack(rows), torch.empty(0))

    @cached_property
    def _all_per_sample(self) -> Circuit:
        assert isinstance(self.model, QuantumModel)
        circuit = self.model.circuit
        first = circuit.sample_slots
        gates = tuple(
            replace(gate, angle=replace(gate.angle, index=first + gate.angle.index, shared=False))
            if isinstance(gate.angle, Slot) and gate.angle.shared
            else gate
            for gate in circuit.gates
        )
        slots = first + circuit.shared_slots
        return replace(circuit, gates=gates, sample_slots=slots, shared_slots=0)

    def _named(self, weights: Tensor) -> dict[str, Tensor]:
        pieces = iter(torch.split(weights, [shape.numel() for shape in self._shapes.values()]))
        return {name: next(pieces).view(shape) for name, shape in self._shapes.items()}

    def _call(self, part: str, named: dict[str, Tensor], *inputs: Tensor) -> Any:
        prefix = f"{part}."
        own = {n.removeprefix(prefix): w for n, w in named.items() if n.startswith(prefix)}
        return functional_call(self.model.get_submodule(part), own, inputs)


def gradient(value: Tensor, weights: Tensor) -> Tensor:
    """Zero for a head that cuts the path to its weights."""
    if not value.requires_grad:
        return torch.zeros_like(weights)
    return torch.autograd.grad(value, weights, materialize_grads=True)[0]
