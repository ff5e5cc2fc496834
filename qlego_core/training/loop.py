"""Training: Adam on the objective's loss, keeping the best validation epoch."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.features.extraction import Part, Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint, Epoch, Weights
from qlego_core.training.model import predict_outputs, seeded_torch, set_weights, weights_of
from qlego_core.training.theory import measure_constants
from qlego_core.training.tuning.search import CandidateError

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

    Each epoch's randomness comes from the seed and the epoch's number alone, so a run that resumes
    from `start` ends as an unbroken one does. `save` is called after every epoch.
    """
    spec = assembly.spec
    if start is None:
        initial, lr = weights_of(assembly.model), spec.lr
        if lr == "theorem3":
            lr = _theorem3_rate(assembly, parts, progress)
        start = Checkpoint(lr, initial, current=initial, best=initial)
    state, trainer = start, _Trainer(assembly, parts, start)
    for number in progress.track(range(len(state.history) + 1, spec.epochs + 1), "Training"):
        if number - state.best_epoch > spec.patience:
            break
        with seeded_torch(derive_seed(spec.seed, "epoch", number)):
            epoch, outputs = trainer.run_epoch(number)
        state.history.append(epoch)
        state.current, state.optimiser = weights_of(assembly.model), trainer.optimiser_state()
        if state.best_epoch == number:
            state.best, state.outputs = state.current, outputs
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
        self.spec = spec = assembly.spec
        self.objective, self.batch_size = assembly.objective, spec.batch_size
        self.executor = assembly.executor.for_training if assembly.executor else None
        set_weights(self.model, state.current)
        self.trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        if not self.trained:
            raise QlegoError(f"The head {assembly.head.name} has no parameter to train.")
        self.origin = _flat([torch.tensor(state.initial[name]) for name in self.trained])
        optimiser = torch.optim.SGD if spec.lr == "theorem3" else torch.optim.Adam
        biases = [p for name, p in self.trained.items() if name.endswith("bias")]
        others = [p for name, p in self.trained.items() if not name.endswith("bias")]
        decayed: dict[str, Any] = {"params": others, "weight_decay": spec.weight_decay}
        groups = [decayed, {"params": biases}]
        self.optimiser = optimiser(groups, lr=state.lr)
        for key, array in state.optimiser.items():
            name, _, moment = key.rpartition("/")
            self.optimiser.state[self.trained[name]][moment] = torch.tensor(array)

    def run_epoch(self, number: int) -> tuple[Epoch, Floats]:
        """Its record, and the outputs of the validation split, or else of the training split."""
        if self.executor:
            self.executor.restart("epoch", number)
        if self.spec.annealed:
            share = (1 + math.cos(math.pi * (number - 1) / self.spec.epochs)) / 2
            for group in self.optimiser.param_groups:
                group["lr"] = share * self.state.lr
        train, validation, objective = self.parts.train, self.parts.validation, self.objective
        x, y, weights = torch.tensor(train.x), objective.targets(train.y), _weights(train)
        batches = torch.split(torch.randperm(len(train)), min(self.batch_size, len(train)))
        previous = self.state.history[-1] if self.state.history else None
        distance = previous.distance if previous else 0.0
        total = norms = 0.0
        seen = torch.empty(len(train), objective.width)
        self.model.train()
        for rows in batches:
            batch = self.model(x[rows], self.executor)
            loss = objective.loss(batch, y[rows], None if weights is None else weights[rows])
            norms += self._step(loss)
            total += loss.item() * len(rows)
            seen[rows] = batch.detach()
            distance = max(distance, torch.dist(_flat(self.trained.values()), self.origin).item())
            if not math.isfinite(total + norms + distance):
                raise CandidateError(
                    f"The loss or its gradient became NaN or infinite in epoch {number}. "
                    f"Try a smaller {setting('lr')}, or check the head with `qlego check-block`."
                )
        outputs, held_loss, held_score = seen.numpy(), None, None
        train_score = objective.track(outputs, train.y)
        if len(validation):
            outputs = predict_outputs(self.model, self.executor, validation.x)
            targets = objective.targets(validation.y)
            held_loss = objective.loss(torch.tensor(outputs), targets, _weights(validation)).item()
            held_score = objective.track(outputs, validation.y)
        record = {
            "epoch": number,
            "steps": number * len(batches),
            "train_loss": total / len(train),
            f"train_{objective.tracked}": train_score,
            "validation_loss": held_loss,
            f"validation_{objective.tracked}": held_score,
            "gradient_norm": norms / len(batches),
            "distance": distance,
        }
        return Epoch.model_validate(record), outputs

    def optimiser_state(self) -> Weights:
        return {
            f"{name}/{moment}": value.numpy().copy()
            for name, parameter in self.trained.items()
            for moment, value in self.optimiser.state.get(parameter, {}).items()
        }

    def unmoved(self) -> list[str]:
        initial, current = self.state.initial, self.state.current
        return [name for name in self.trained if np.array_equal(initial[name], current[name])]

    def _step(self, loss: Tensor) -> float:
        """Take a step, and return the norm of the gradient."""
        self.optimiser.zero_grad()
        if loss.requires_grad:
            torch.autograd.backward(loss)
        gradients = [p.grad for p in self.trained.values() if p.grad is not None]
        self.optimiser.step()
        return float(torch.linalg.vector_norm(_flat(gradients))) if gradients else 0.0


def _weights(part: Part) -> Tensor | None:
    return None if part.weights is None else torch.tensor(part.weights, dtype=torch.float32)


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _theorem3_rate(assembly: Assembly, parts: Parts, progress: Progress) -> float:
    """Eq. 9, with its constants measured on a short pilot run that never touches a device."""
    spec = assembly.spec
    pilot = replace(assembly, executor=assembly.executor.twin if assembly.executor else None)
    pilot = pilot.with_settings(lr=_PILOT_LR, epochs=min(spec.epochs, 3), tune=None)
    steps = spec.epochs * math.ceil(len(parts.train) / spec.batch_size)
    trained = train(pilot, parts, progress)
    rate = measure_constants(pilot, parts.train, trained).learning_rate(steps)
    progress.note(f"Theorem 3's learning rate for {steps} steps of plain SGD is {rate:.3g}.")
    return rate
