"""The quantum head alone, as a torch module."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import derive_seed
from qlego_core.blocks.encoders import TensorProduct
from qlego_core.circuit.noise import Noise
from qlego_core.execution.executor import Executor
from qlego_core.protocols.backend import Backend
from qlego_core.protocols.trained import QuantumHead
from qlego_core.registry.making import make_block
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import OptionValue
from qlego_core.runs.config import RunConfig
from qlego_core.training.model import seeded_torch


class QuantumLayer(nn.Module):
    """RY angles (..., qubits) to the head's expectations, ⟨Z⟩ on each qubit for built-in heads.

    It is differentiable in its input and in the head's parameters. The circuit always runs where
    the backend runs it, and the result comes back on the input's device, in the layer's dtype.
    With no `seed`, one is drawn from torch's global generator, as for any torch layer.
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
        dtype: torch.dtype = torch.float32,
        options: Mapping[str, OptionValue] | None = None,
    ) -> None:
        super().__init__()
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        config = RunConfig.from_flags(
            {"qubits": qubits, "layers": layers, "shots": shots, "gradient": gradient, "seed": seed}
        )
        if dtype not in (torch.float32, torch.float64):
            raise QlegoError(
                f"QuantumLayer computes in torch.float32 or torch.float64, not {dtype}."
            )
        given = by_kind(options or {})
        for key in options or {}:
            if key == "head.readout" or key.startswith(("feature.", "encoder.")):
                raise QlegoError(f"QuantumLayer is the circuit alone, and can't honour {key}.")
        with seeded_torch(derive_seed(seed, "initial weights")):
            block = make_block("head", head, given["head"])
            if not isinstance(block.instance, QuantumHead):
                raise QlegoError(
                    f"QuantumLayer needs a quantum head, and {block.name} is classical."
                )
            circuit = block.instance.build(TensorProduct().build(qubits), layers)
        self.head = block.instance.to(dtype)
        self._executor = Executor(
            circuit,
            make_block("backend", backend, given["backend"]),
            noise=noise if isinstance(noise, Noise) else Noise.parse(noise),
            shots=config.shots,
            gradient=gradient,
            seed=seed,
        )
        self._executor.plan(batch=1)
        self._description = f"qubits={qubits}, layers={layers}, head={block.name}"

    @property
    def weights(self) -> nn.Parameter:
        """The head's angles: (layers, qubits, 3) for `vqc` and `reupload`."""
        return self.head.get_parameter("weights")

    def forward(self, angles: Tensor) -> Tensor:
        qubits = self._executor.circuit.qubits
        if angles.shape[-1:] != (qubits,):
            raise QlegoError(
                f"The layer takes {qubits} angles a sample, not the shape {tuple(angles.shape)}."
            )
        rows = angles.reshape(-1, qubits).to(next(self.head.parameters(), angles))
        expectations = self._executor(*self.head(rows, rows))
        return expectations.reshape(*angles.shape[:-1], expectations.shape[1]).to(angles.device)

    def extra_repr(self) -> str:
        return f"{self._description}, backend={self._executor.backend.name}"
