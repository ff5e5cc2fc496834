"""Training: Adam on the class-weighted cross-entropy, keeping the best validation epoch."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core.features.extraction import Part, Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint, Epoch, Weights
from qlego_core.training.metrics import class_weights
from qlego_core.training.model import predict_logits, seeded_torch, set_weights, weights_of
from qlego_core.training.theory import measure_constants

_PILOT_LR = 0.02


def train(
    assembly: Assembly,
    parts: Parts,
    progress: Progress = SILENT,
    *,
    start: Checkpoint | None = None,
    save: Callable[[Checkpoint], object] | None = None,
) -> Checkpoint:
    """Train `assembly.model` in place, leaving it at its best epoch. The test split is not read.

    Each epoch's randomness comes from the seed and the epoch's number alone, so a run that goes on
    from `start` ends as an unbroken one does. `save` is called after every epoch.
    """
    config = assembly.config
    if start is None:
        initial = weights_of(assembly.model)
        lr = _theorem3_rate(assembly, parts, progress) if config.lr == "theorem3" else config.lr
        start = Checkpoint(lr, initial, current=initial, best=initial)
    state, trainer = start, _Trainer(assembly, parts, start)
    for number in progress.track(range(len(state.history) + 1, config.epochs + 1), "Training"):
        if number - state.best_epoch > config.patience:
            break
        with seeded_torch(derive_seed(config.seed, "epoch", number)):
            state.history.append(trainer.run_epoch(number))
        state.current, state.optimiser = weights_of(assembly.model), trainer.optimiser_state()
        if state.best_epoch == number:
            state.best = state.current
        if number == 1 and (still := trainer.unmoved()):
            progress.warn(
                f"The head's parameters ({', '.join(still)}) didn't move in the first epoch: their "
                "gradient is zero. Look for a step such as sign() or round() in the head."
            )
        if save:
            save(state)
    set_weights(assembly.model, state.best)
    return state


class _Trainer:
    def __init__(self, assembly: Assembly, parts: Parts, state: Checkpoint) -> None:
        self.model, self.parts, self.state = assembly.model, parts, state
        self.batch_size = assembly.batch_size
        self.executor = assembly.executor.for_training if assembly.executor else None
        self.weights = torch.tensor(class_weights(parts.train.y, assembly.classes)).float()
        set_weights(self.model, state.current)
        self.trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        if not self.trained:
            raise QlegoError(f"The head {assembly.head.name} has no parameter to train.")
        self.origin = _flat([torch.tensor(state.initial[name]) for name in self.trained])
        optimiser = torch.optim.SGD if assembly.config.lr == "theorem3" else torch.optim.Adam
        self.optimiser = optimiser(self.trained.values(), lr=state.lr)
        for key, array in state.optimiser.items():
            name, _, moment = key.rpartition("/")
            self.optimiser.state[self.trained[name]][moment] = torch.tensor(array)

    def run_epoch(self, number: int) -> Epoch:
        if self.executor:
            self.executor.restart("epoch", number)
        train = self.parts.train
        x, y = torch.tensor(train.x), torch.tensor(train.y, dtype=torch.int64)
        batches = torch.split(torch.randperm(len(train)), self.batch_size)
        previous = self.state.history[-1] if self.state.history else None
        distance = previous.distance if previous else 0.0
        total = right = norms = 0.0
        self.model.train()
        for rows in batches:
            logits = self.model(x[rows], self.executor)
            loss = self._loss(logits, y[rows])
            norms += self._step(loss)
            total += loss.item() * len(rows)
            right += (logits.argmax(dim=1) == y[rows]).sum().item()
            distance = max(distance, torch.dist(_flat(self.trained.values()), self.origin).item())
            if not math.isfinite(total + norms + distance):
                raise QlegoError(
                    f"The loss or its gradient became NaN or infinite in epoch {number}. "
                    "Try a smaller --lr, or check the head with `qlego check-block`."
                )
        validation_loss, validation_accuracy = self._validate(self.parts.validation)
        return Epoch(
            epoch=number,
            steps=number * len(batches),
            train_loss=total / len(train),
            train_accuracy=right / len(train),
            validation_loss=validation_loss,
            validation_accuracy=validation_accuracy,
            gradient_norm=norms / len(batches),
            distance=distance,
        )

    def optimiser_state(self) -> Weights:
        return {
            f"{name}/{moment}": value.numpy().copy()
            for name, parameter in self.trained.items()
            for moment, value in self.optimiser.state.get(parameter, {}).items()
        }

    def unmoved(self) -> list[str]:
        initial, current = self.state.initial, self.state.current
        return [name for name in self.trained if np.array_equal(initial[name], current[name])]

    def _loss(self, logits: Tensor, y: Tensor) -> Tensor:
        # Dividing by the batch's size and not by its weights lets a rare class count in full.
        return cross_entropy(logits, y, weight=self.weights, reduction="sum") / len(y)

    def _step(self, loss: Tensor) -> float:
        """Take a step, and return the norm of the gradient."""
        self.optimiser.zero_grad()
        if loss.requires_grad:
            torch.autograd.backward(loss)
        gradients = [p.grad for p in self.trained.values() if p.grad is not None]
        self.optimiser.step()
        return float(torch.linalg.vector_norm(_flat(gradients))) if gradients else 0.0

    def _validate(self, part: Part) -> tuple[float | None, float | None]:
        if not len(part):
            return None, None
        logits = torch.tensor(predict_logits(self.model, self.executor, part.x))
        y = torch.tensor(part.y, dtype=torch.int64)
        return self._loss(logits, y).item(), (logits.argmax(dim=1) == y).double().mean().item()


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _theorem3_rate(assembly: Assembly, parts: Parts, progress: Progress) -> float:
    """Eq. 9, with its constants measured on a short pilot run that never touches a device."""
    config = assembly.config
    pilot = replace(
        assembly,
        config=config.model_copy(update={"lr": _PILOT_LR, "epochs": min(config.epochs, 3)}),
        executor=assembly.executor.twin if assembly.executor else None,
    )
    steps = config.epochs * math.ceil(len(parts.train) / assembly.batch_size)
    rate = measure_constants(pilot, parts.train, train(pilot, parts, progress)).learning_rate(steps)
    progress.note(f"Theorem 3's learning rate for {steps} steps of plain SGD is {rate:.3g}.")
    return rate
