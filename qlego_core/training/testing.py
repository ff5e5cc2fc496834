"""Taking a trained model to its backend, for a score or for predictions."""

from typing import NamedTuple

import numpy as np
import torch

from qlego_core._util.arrays import Floats
from qlego_core.remote import Measured
from qlego_core.training.adaptive import Settled, settle
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import CircuitModel, predict_outputs, samples_a_request
from qlego_core.training.usage import Usage, usage_of


class Outputs(NamedTuple):
    """`unmitigated` is there when mitigation is on, and comes from the same shots.

    `expectations` are the circuit's, as a device measured them, with a row for each sample.
    """

    values: Floats
    unmitigated: Floats | None = None
    usage: Usage | None = None
    expectations: Floats | None = None


@torch.no_grad()
def run_model(assembly: Assembly, x: Floats) -> Outputs:
    """The outputs for projected features."""
    model, executor = assembly.model, assembly.executor
    if not len(x):
        return Outputs(np.empty((0, assembly.objective.width), np.float32))
    if executor:
        executor.restart("test")
    if not (executor and executor.measures):
        return Outputs(predict_outputs(model, executor, x))
    if not isinstance(model, CircuitModel):
        bought = [(executor.shots or 0, rows) for rows in assembly.requests(len(x))]
        used = usage_of(executor, bought, 1, 0) if executor.remote else None
        return Outputs(predict_outputs(model, executor, x), usage=used)
    each, parts = model.eval().circuits_a_sample, []
    for rows in torch.split(torch.tensor(x), samples_a_request(each)):
        if executor.auto_shots:
            parts.append(settle(model, executor, rows.numpy()))
        else:
            bought = [(executor.shots or 0, each * len(rows))]
            parts.append(Settled(executor.measure(*model.slots(rows)), bought))
    measured, usage = _joined([part.measured for part in parts]), None
    if executor.remote or executor.auto_shots:
        bought = [request for part in parts for request in part.bought]
        usage = usage_of(executor, bought, each, sum(part.doubtful for part in parts))
    raw = None if measured.mitigated is None else _read_out(model, measured.raw)
    return Outputs(_read_out(model, measured.values), raw, usage, measured.raw.reshape(len(x), -1))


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
    measured = _joined([executor.measure(*filled) for filled in slots])
    return Outputs(measured.values, None if measured.mitigated is None else measured.raw)


def _joined(parts: list[Measured]) -> Measured:
    mitigated = [part.mitigated for part in parts if part.mitigated is not None]
    raw = np.concatenate([part.raw for part in parts])
    return Measured(raw, np.concatenate(mitigated) if mitigated else None)


def _read_out(model: CircuitModel, expectations: Floats) -> Floats:
    outputs: Floats = model.readout(torch.tensor(expectations).float()).numpy()
    return outputs
