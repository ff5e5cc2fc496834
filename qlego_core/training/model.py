"""The trained half of the model, from projected features to outputs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.cores import cores, torch_threads
from qlego_core.circuit import Circuit
from qlego_core.execution.executor import Executor
from qlego_core.protocols.trained import ClassicalHead, Encoder, QuantumHead
from qlego_core.training.module import ModuleModel

ROWS_A_REQUEST = 8192


class CircuitModel(nn.Module):
    """Holds the weights and the circuit. Each call says where the circuit runs."""

    circuit: Circuit
    readout: Callable[[Tensor], Tensor]

    @property
    def circuits_a_sample(self) -> int:
        return 1

    def slots(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A row for each circuit of each sample in turn, and the shared slots."""
        raise NotImplementedError

    def parameter_counts(self) -> tuple[int, int]:
        """Trained parameters: (quantum, classical)."""
        raise NotImplementedError


class QuantumModel(CircuitModel):
    """A dressed head has a trained classical layer in `front` of the encoder."""

    readout: nn.Module

    def __init__(
        self, encoder: Encoder, head: QuantumHead, readout: nn.Module, circuit: Circuit
    ) -> None:
        super().__init__()
        self.encoder, self.head, self.readout, self.circuit = encoder, head, readout, circuit
        self.front: nn.Linear | None = None

    def slots(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if self.front:
            features = _alike_in_any_batch(self.front, features)
        slots: tuple[Tensor, Tensor] = self.head(features, self.encoder(features))
        return slots

    def forward(self, features: Tensor, executor: Executor) -> Tensor:
        return _alike_in_any_batch(self.readout, executor(*self.slots(features)))

    def parameter_counts(self) -> tuple[int, int]:
        quantum = _count(self.encoder) + _count(self.head)
        return quantum, _count(self) - quantum


class ClassicalModel(nn.Module):
    def __init__(self, head: ClassicalHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor, executor: None) -> Tensor:
        logits: Tensor = self.head(features)
        return logits

    def parameter_counts(self) -> tuple[int, int]:
        return 0, _count(self.head)


Model = CircuitModel | ClassicalModel | ModuleModel


def request_sizes(samples: int, most: int = ROWS_A_REQUEST) -> list[int]:
    """The sizes of the pieces that `samples` rows are cut into."""
    return [min(most, samples - start) for start in range(0, samples, most)]


def samples_a_request(circuits_each: int) -> int:
    return max(1, ROWS_A_REQUEST // circuits_each)


def prediction_requests(samples: int, circuits_each: int) -> list[int]:
    return [circuits_each * n for n in request_sizes(samples, samples_a_request(circuits_each))]


def predict_outputs(model: Model, executor: Executor | None, x: Floats) -> Floats:
    model.eval()
    with torch.no_grad():
        pieces = [model(rows, executor) for rows in torch.split(torch.tensor(x), ROWS_A_REQUEST)]
    return torch.cat(pieces).numpy()


def weights_of(model: nn.Module) -> dict[str, Array]:
    return {name: tensor.detach().numpy().copy() for name, tensor in model.state_dict().items()}


def set_weights(model: nn.Module, weights: Mapping[str, Array]) -> None:
    model.load_state_dict({name: torch.tensor(np.asarray(w)) for name, w in weights.items()})


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator for blocks that draw from it, and put it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def plain_torch() -> Iterator[None]:
    """float32, gradients and a thread a core at most, whatever the caller set. Also a decorator."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch_threads(cores()):
            yield
    finally:
        torch.set_default_dtype(dtype)


def _alike_in_any_batch(layer: nn.Module, x: Tensor) -> Tensor:
    """A float32 product's rounding depends on the batch, so predictions take it in float64."""
    if layer.training or torch.is_grad_enabled():
        outputs: Tensor = layer(x)
    else:
        exact = {name: tensor.double() for name, tensor in layer.state_dict().items()}
        outputs = functional_call(layer, exact, x.double()).to(x.dtype)
    return outputs


def _count(module: nn.Module) -> int:
    return sum(p.numel() for p in module.parameters() if p.requires_grad)
