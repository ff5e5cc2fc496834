"""Training: Adam on the objective's loss, keeping the best validation epoch."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, Optimizer

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.features.extraction import Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint, Epoch
from qlego_core.training.linear_start import start_linear
from qlego_core.training.model import predict_outputs, seeded_torch, set_weights, weights_of
from qlego_core.training.module import ModuleModel
from qlego_core.training.objectives.base import sample_weights
from qlego_core.training.spec import RunSpec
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
    spec, model, objective = assembly.spec, assembly.model, assembly.objective
    executor = assembly.executor.for_training if assembly.executor else None
    if (state := start) is None:
        if spec.options.get("head.start") == "linear":
            start_linear(assembly, parts.train)
        initial = weights_of(model)
        lr = _theorem3_rate(assembly, parts, progress) if spec.lr == "theorem3" else spec.lr
        state = Checkpoint(lr, initial, current=initial, best=initial)
    set_weights(model, state.current)
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    if not trained:
        raise QlegoError(f"The head {assembly.head.name} has no parameter to train.")
    optimiser = _optimiser(spec, trained, state)
    origin = _flat(torch.tensor(state.initial[name]) for name in trained)
    x, y = torch.tensor(parts.train.x), objective.targets(parts.train.y)
    weights = sample_weights(parts.train)

    def run_epoch(number: int) -> tuple[Epoch, Floats]:
        """Its record, and the outputs of the validation split, or else of the training split."""
        batches = torch.split(torch.randperm(len(x)), min(spec.batch_size, len(x)))
        distance = state.history[-1].distance if state.history else 0.0
        total, norms, seen = 0.0, 0.0, torch.empty(len(x), objective.width)
        model.train()
        for rows in batches:
            batch = model(x[rows], executor)
            loss = objective.loss(batch, y[rows], None if weights is None else weights[rows])
            optimiser.zero_grad()
            if loss.requires_grad:
                # A checkpoint or a higher derivative runs circuits in the backward pass too.
                with model.running(executor) if isinstance(model, ModuleModel) else nullcontext():
                    torch.autograd.backward(loss)
            optimiser.step()
            gradients = [p.grad for p in trained.values() if p.grad is not None]
            norms += float(torch.linalg.vector_norm(_flat(gradients))) if gradients else 0.0
            total, seen[rows] = total + loss.item() * len(rows), batch.detach()
            distance = max(distance, torch.dist(_flat(trained.values()), origin).item())
            if not math.isfinite(total + norms + distance):
                raise CandidateError(
                    f"The loss or its gradient became NaN or infinite in epoch {number}. "
                    f"Try a smaller {setting('lr')}, or check the head with `qlego check-block`."
                )
        held = predict_outputs(model, executor, parts.validation.x) if parts.validation else None
        record = {
            **objective.tracking("train", seen.numpy(), parts.train),
            **objective.tracking("validation", held, parts.validation),
            "train_loss": total / len(x),
            "gradient_norm": norms / len(batches),
        }
        epoch = Epoch(epoch=number, steps=number * len(batches), distance=distance, **record)
        return epoch, seen.numpy() if held is None else held

    for number in progress.track(range(len(state.history) + 1, spec.epochs + 1), "Training"):
        if number - state.best_epoch > spec.patience:
            break
        if executor:
            executor.restart("epoch", number)
        for group in optimiser.param_groups if spec.annealed else ():
            group["lr"] = (1 + math.cos(math.pi * (number - 1) / spec.epochs)) / 2 * state.lr
        with seeded_torch(derive_seed(spec.seed, "epoch", number)):
            epoch, outputs = run_epoch(number)
        state.history.append(epoch)
        state.current = weights_of(model)
        state.optimiser = {
            f"{name}/{moment}": value.numpy().copy()
            for name, parameter in trained.items()
            for moment, value in optimiser.state.get(parameter, {}).items()
        }
        if state.best_epoch == number:
            state.best, state.outputs = state.current, outputs
        still = [name for name in trained if (state.initial[name] == state.current[name]).all()]
        if number == 1 and still and epoch.train_loss:
            progress.warn(
                f"The head's parameters ({', '.join(still)}) didn't move in the first epoch: their "
                "gradient is zero. Look for a step such as sign() or round() in the head."
            )
        if save:
            save(state)
    set_weights(model, state.best)
    return state


def _optimiser(spec: RunSpec, trained: Mapping[str, Tensor], state: Checkpoint) -> Optimizer:
    """As it was at the checkpoint. Biases don't decay."""
    biases = [p for name, p in trained.items() if name.endswith("bias")]
    others = [p for name, p in trained.items() if not name.endswith("bias")]
    decayed: dict[str, Any] = {"params": others, "weight_decay": spec.weight_decay}
    optimiser = (SGD if spec.lr == "theorem3" else Adam)([decayed, {"params": biases}], state.lr)
    for key, array in state.optimiser.items():
        name, _, moment = key.rpartition("/")
        optimiser.state[trained[name]][moment] = torch.tensor(array)
    return optimiser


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
