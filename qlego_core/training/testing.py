"""Taking a trained model to its backend, for a score or for predictions."""

from typing import NamedTuple

import numpy as np
import torch

from qlego_core._util.arrays import Floats
from qlego_core.execution.executor import Executor
from qlego_core.training.adaptive import settle
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import CircuitModel, predict_outputs, samples_a_request
from qlego_core.training.usage import Usage, usage_of


class Outputs(NamedTuple):
    """`unmitigated` is there when mitigation is on, and comes from the same shots."""

    values: Floats
    unmitigated: Floats | None = None
    usage: Usage | None = None


def run_model(assembly: Assembly, x: Floats) -> Outputs:
    """The outputs for projected features."""
    model, executor = assembly.model, assembly.executor
    if not len(x):
        return Outputs(np.empty((0, assembly.objective.width), np.float32))
    if executor:
        executor.restart("test")
    if not (executor and executor.measures):
        return Outputs(predict_outputs(model, executor, x))
    assert isinstance(model, CircuitModel)
    if executor.auto_shots:
        return _with_automatic_shots(model.eval(), executor, x)
    values, raw, _ = run_circuit(assembly, x)
    bought = [(executor.shots or 0, rows) for rows in assembly.requests(len(x))]
    usage = usage_of(executor, bought, model.circuits_a_sample, None) if executor.remote else None
    return Outputs(_read_out(model, values), None if raw is None else _read_out(model, raw), usage)


def _with_automatic_shots(model: CircuitModel, executor: Executor, x: Floats) -> Outputs:
    step = samples_a_request(model.circuits_a_sample)
    parts = [settle(model, executor, x[start : start + step]) for start in range(0, len(x), step)]
    raw = [part.unmitigated for part in parts if part.unmitigated is not None]
    bought, doubtful = [n for part in parts for n in part.bought], sum(p.doubtful for p in parts)
    return Outputs(
        np.concatenate([part.values for part in parts]),
        np.concatenate(raw) if raw else None,
        usage_of(executor, bought, model.circuits_a_sample, doubtful),
    )


@torch.no_grad()
def run_circuit(assembly: Assembly, x: Floats) -> Outputs:
    """The expectations for projected features, with a row for each circuit.

    The same samples give the same requests, so a journal never lets them be paid for twice.
    """
    model, executor = assembly.model.eval(), assembly.executor
    assert executor is not None and isinstance(model, CircuitModel)
    executor.restart("test")
    slots = map(
        model.slots, torch.split(torch.tensor(x), samples_a_request(model.circuits_a_sample))
    )
    if not executor.measures:
        return Outputs(torch.cat([executor(*filled) for filled in slots]).numpy())
    measured = [executor.measure(*filled) for filled in slots]
    raw = np.concatenate([piece.raw for piece in measured])
    mitigated = [piece.mitigated for piece in measured if piece.mitigated is not None]
    return Outputs(np.concatenate(mitigated), raw) if mitigated else Outputs(raw)


@torch.no_grad()
def _read_out(model: CircuitModel, expectations: Floats) -> Floats:
    outputs: Floats = model.readout(torch.tensor(expectations).float()).numpy()
    return outputs
