"""The requests that a run will send to its backend, for pricing before any is sent."""

import torch

from qlego_core.training.assembly import Assembly
from qlego_core.training.model import QuantumModel, request_sizes


def training_requests(assembly: Assembly, train: int, validation: int, epochs: int) -> list[int]:
    """The rows of each request, if early stopping doesn't cut the epochs short."""
    model, executor = assembly.model, assembly.executor
    if executor is None or executor.gradient == "offline":
        return []
    assert isinstance(model, QuantumModel)
    per_sample, shared = model.eval().slots(torch.zeros(1, assembly.width))
    rows = executor.rows_per_sample(
        per_sample=per_sample.requires_grad, shared=shared.requires_grad
    )
    steps = [rows * size for size in request_sizes(train, assembly.batch_size)]
    return epochs * (steps + request_sizes(validation))
