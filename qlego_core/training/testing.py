"""Taking a trained model to its backend, for a score or for predictions."""

from typing import NamedTuple

import numpy as np
import torch

from qlego_core._util.arrays import Floats
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import CircuitModel, predict_outputs, samples_a_request


class Outputs(NamedTuple):
    """`unmitigated` is there when mitigation is on, and comes from the same shots."""

    values: Floats
    unmitigated: Floats | None = None


def run_model(assembly: Assembly, x: Floats) -> Outputs:
    """The outputs for projected features."""
    model, executor = assembly.model, assembly.executor
    if not len(x):
        return Outputs(np.empty((0, assembly.objective.width), np.float32))
    if executor:
        executor.restart("test")
    if not (executor and executor.remote):
        return Outputs(predict_outputs(model, executor, x))
    assert isinstance(model, CircuitModel)
    values, raw = run_circuit(assembly, x)
    return Outputs(_read_out(model, values), None if raw is None else _read_out(model, raw))


@torch.no_grad()
def run_circuit(assembly: Assembly, x: Floats) -> Outputs:
    """The expectations for projected features, with a row for each circuit.

    The same samples give the same requests, so a journal never lets them be paid for twice.
    """
    model, executor = assembly.model.eval(), assembly.executor
    assert executor is not None and isinstance(model, CircuitModel)
    executor.restart("test")
    slots = map(model.slots, torch.tensor(x).split(samples_a_request(model.circuits_a_sample)))
    if not executor.remote:
        return Outputs(torch.cat([executor(*filled) for filled in slots]).numpy())
    measured = [executor.measure(*filled) for filled in slots]
    raw = np.concatenate([piece.raw for piece in measured])
    mitigated = [piece.mitigated for piece in measured if piece.mitigated is not None]
    return Outputs(np.concatenate(mitigated), raw) if mitigated else Outputs(raw)


@torch.no_grad()
def _read_out(model: CircuitModel, expectations: Floats) -> Floats:
    outputs: Floats = model.readout(torch.tensor(expectations).float()).numpy()
    return outputs
