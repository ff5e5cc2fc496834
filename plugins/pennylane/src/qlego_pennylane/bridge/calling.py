"""Calling a QNode's function and its transforms, up to the point where a device would run."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane.devices.preprocess import validate_device_wires
from pennylane.measurements import CountsMP, MeasurementProcess

from qlego_core import QlegoError, QlegoWarning, setting
from qlego_pennylane.bridge.translation import Job, translate

_PLAIN_SIMULATORS = ("default.", "lightning.", "null.", "qlego.", "reference.")


class Work(NamedTuple):
    """`finish` turns the jobs' results into the QNode's, and is None if there is nothing to do.

    `layout` is how the function returned its measurements, with each one's number in its place.
    """

    layout: Any
    jobs: list[Job]
    finish: Callable[[Any], Any] | None = None


def record(qnode: Any, arguments: dict[str, Any], shots: int | None) -> tuple[Any, Any]:
    """The tape and the layout. `QNode.construct` would keep both, and with them torch's graph."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**arguments)
    tape = qml.tape.QuantumScript.from_queue(queue, shots)
    tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(False))
    leaves, structure = qml.pytrees.flatten(returned, lambda x: isinstance(x, MeasurementProcess))
    if not leaves or list(map(id, leaves)) != list(map(id, tape.measurements)):
        raise QlegoError("The function must return its measurements, in the order it makes them.")
    return tape, qml.pytrees.unflatten(list(range(len(leaves))), structure)


def work_of(
    qnode: Any,
    tape: Any,
    layout: Any,
    dtype: torch.dtype,
    *,
    bake: bool,
    varying: Sequence[bool] = (),
) -> Work:
    pipeline = _pipeline(qnode)
    with qml.QueuingManager.stop_recording():
        tapes, finish = pipeline((_with_every_count(tape),))
    jobs = [translate(t, qnode.device.wires, dtype, bake=bake, varying=varying) for t in tapes]
    return Work(layout, jobs, None if len(jobs) == 1 and _changes_nothing(finish) else finish)


def check(qnode: Any) -> None:
    """Refuse what a QNode would do that the layer wouldn't."""
    if qnode.compile_pipeline.is_informative or qnode.compile_pipeline.has_final_transform:
        raise QlegoError("The QNode has a transform that returns no measurements, as a gradient's.")
    if qnode.shots.has_partitioned_shots:
        raise QlegoError(
            f"The QNode has a vector of shots. Give one number, as {setting('shots')}."
        )
    if readout := getattr(qnode.device, "readout_err", None):
        raise QlegoError(
            "The QNode's device has readout_prob, and the layer doesn't run on that device. "
            f"Take it out, and give {setting('noise', f'readout={readout}')}."
        )
    if getattr(qnode.device, "noise", None):
        raise QlegoError(
            "The QNode's device has noise, and the layer doesn't run on that device. "
            f"Give it to the layer instead, as {setting('noise')}."
        )
    if not (name := qnode.device.name).startswith(_PLAIN_SIMULATORS):
        warnings.warn(
            f"The circuit won't run on the QNode's device, {name}, which gives only its wires. "
            f"{setting('backend')} says where it runs.",
            QlegoWarning,
            stacklevel=3,
        )


def _pipeline(qnode: Any) -> Any:
    device = qnode.device
    # A transform of the device, such as `add_noise`, is part of the model too.
    if hasattr(device, "original_device"):
        return qnode.compile_pipeline + device.preprocess_transforms()
    return qnode.compile_pipeline + validate_device_wires(wires=device.wires, name=device.name)


def _with_every_count(tape: Any) -> Any:
    """Counts of every outcome, seen or not, so that they fill a tensor."""
    if not any(isinstance(m, CountsMP) for m in tape.measurements):
        return tape
    measurements = [m.__copy__() for m in tape.measurements]
    for measurement in measurements:
        if isinstance(measurement, CountsMP):
            measurement.all_outcomes = True
    return tape.copy(measurements=measurements)


def _changes_nothing(finish: Callable[[Any], Any]) -> bool:
    marker = object()
    try:
        return finish((marker,))[0] is marker
    except Exception:
        return False
