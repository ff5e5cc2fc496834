"""The model around a head that fits by solving."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from qlego_core.circuit import Circuit
from qlego_core.circuit.lowering import lower_gates
from qlego_core.execution.autograd import WithPullback
from qlego_core.execution.executor import Executor
from qlego_core.execution.preparation import Preparations
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import Encoder
from qlego_core.training.model import ROWS_A_REQUEST, CircuitModel, samples_a_request

_SAMPLES_AT_ONCE = 1024  # Bounds the kernel matrices of a prediction.


class BasicEncoder(Encoder):
    """Any encoder as basic gates with affine slots, which a head can repeat or undo."""

    def __init__(self, encoder: Encoder, qubits: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.preparations = Preparations(lower_gates(encoder.build(qubits)), ())
        self.encoder.double().requires_grad_(False)

    def width(self, qubits: int) -> int:
        return self.encoder.width(qubits)

    def build(self, qubits: int) -> Circuit:
        return self.preparations.circuit

    def forward(self, features: Tensor) -> Tensor:
        angles: Tensor = self.encoder(features.double()).double()
        if self.preparations.circuit.sample_slots == angles.shape[-1]:
            return angles
        filled: Tensor = WithPullback.apply(self.preparations.fill, angles)
        return filled


class SolvedModel(CircuitModel):
    """`spread` takes the head's values to the outputs."""

    def __init__(self, solver: SolvedHead, circuit: Circuit, width: int) -> None:
        super().__init__()
        self.solver, self.circuit, self.width = solver, circuit, width
        solver.circuit = circuit
        self.spread: Tensor
        self.register_buffer("spread", torch.empty(0))

    @property
    def circuits_a_sample(self) -> int:
        return len(self.slots(torch.zeros(1, self.width))[0])

    def slots(self, features: Tensor) -> tuple[Tensor, Tensor]:
        rows: Tensor = self.solver(features.double())
        return rows, rows.new_zeros(0)

    def readout(self, measured: Tensor) -> Tensor:
        pieces = torch.split(measured.double(), _SAMPLES_AT_ONCE * self.circuits_a_sample)
        return (torch.cat([self.solver.read(piece) for piece in pieces]) @ self.spread).float()

    def forward(self, features: Tensor, executor: Executor) -> Tensor:
        pieces = torch.split(features.double(), _SAMPLES_AT_ONCE)
        return torch.cat([self._outputs(piece, executor) for piece in pieces])

    def parameter_counts(self) -> tuple[int, int]:
        return 0, self.solver.parameter_count()

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """What solving finds has no shape beforehand, so each buffer takes the saved one's."""
        for name, _ in list(self.named_buffers()):
            if name in state_dict:
                owner, _, leaf = name.rpartition(".")
                setattr(self.get_submodule(owner), leaf, torch.empty_like(state_dict[name]))
        return super().load_state_dict(state_dict, *args, **kwargs)

    def _outputs(self, features: Tensor, executor: Executor) -> Tensor:
        if is_exact(executor) and (values := self.solver.shortcut(features)) is not None:
            return (values @ self.spread).float()
        pieces = torch.split(features, samples_a_request(self.circuits_a_sample))
        return torch.cat([self.readout(executor(*self.slots(piece))) for piece in pieces])


def is_exact(executor: Executor) -> bool:
    """Whether `sim` is free to find the exact values in any way."""
    backend = executor.backend
    ours = backend.packaged and backend.name == "sim" and backend.options["method"] == "auto"
    return ours and not executor.noise and not executor.shots


def run_rows(executor: Executor, rows: Tensor) -> Tensor:
    shared = rows.new_zeros(0)
    return torch.cat([executor(piece, shared) for piece in torch.split(rows, ROWS_A_REQUEST)])
