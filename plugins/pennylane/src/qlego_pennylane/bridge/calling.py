"""Calling a QNode's function and its transforms, up to the point where a device would run."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import autoray
import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess

from qlego_core import QlegoError, QlegoWarning, setting
from qlego_pennylane.bridge.values import UnsupportedError

_PLAIN_SIMULATORS = ("default.", "lightning.", "null.", "qlego.", "reference.")
# They only split a batch, which the backends take whole.
_SPLITTING = [
    t.tape_transform for t in (qml.batch_input, qml.batch_params, qml.transforms.broadcast_expand)
]


class Layout(NamedTuple):
    """How the function returned its measurements, with each one's number in its place.

    It is `flat` if that is one list or tuple of them, and `batched` if the results have rows.
    """

    tree: Any
    flat: bool
    batched: bool

    def filled(self, results: Sequence[Any]) -> Any:
        if self.flat:
            return type(self.tree)(results)
        if isinstance(self.tree, int):
            return results[0]
        return qml.pytrees.unflatten(results, qml.pytrees.flatten(self.tree)[1])

    @property
    def is_list(self) -> bool:
        return self.flat and isinstance(self.tree, list)


class Recording(NamedTuple):
    """`finish` turns the tapes' results into the QNode's, and is None if there is nothing to do."""

    layout: Layout
    tapes: Sequence[Any]
    finish: Callable[[Any], Any] | None = None


def record(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], shots: int | None
) -> tuple[Any, Layout]:
    """The tape and the layout. `QNode.construct` would keep both, and with them torch's graph."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = function(*args, **kwargs)
    tape = qml.tape.QuantumScript.from_queue(queue, shots)
    flat = type(returned) in (list, tuple) and all(map(_is_measurement, returned))
    if flat:
        leaves, tree = returned, type(returned)(range(len(returned)))
    elif _is_measurement(returned):
        leaves, tree = [returned], 0
    else:
        leaves, structure = qml.pytrees.flatten(returned, _is_measurement)
        tree = qml.pytrees.unflatten(list(range(len(leaves))), structure)
    if not leaves or list(map(id, leaves)) != list(map(id, tape.measurements)):
        raise UnsupportedError(
            "The function must return its measurements, in the order it makes them."
        )
    return tape, Layout(tree, flat, False)


def batch_sizes(tape: Any) -> set[int]:
    """As `tape.batch_size`, which would spend microseconds on each plain number."""
    wide = (op for op in tape.operations for value in op.data if getattr(value, "ndim", 0))
    return {size for op in wide if (size := op.batch_size) is not None}


def transformed(qnode: Any, tape: Any, layout: Layout) -> Recording:
    pipeline = qnode.compile_pipeline
    # A transform of the device, such as `add_noise`, is part of the model too.
    if hasattr(qnode.device, "original_device"):
        pipeline = pipeline + qnode.device.preprocess_transforms()
    if len(pipeline) and batch_sizes(tape):
        pipeline = qml.CompilePipeline([t for t in pipeline if t.tape_transform not in _SPLITTING])
    if not len(pipeline):
        return Recording(layout, [tape])
    tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(False))
    with qml.QueuingManager.stop_recording():
        tapes, finish = pipeline((tape,))
    return Recording(
        layout, tapes, None if len(tapes) == 1 and _changes_nothing(finish) else finish
    )


def check(qnode: Any) -> None:
    """Refuse what a QNode would do that a backend wouldn't."""
    if is_informative(qnode):
        raise QlegoError("The QNode has a transform that returns no measurements, as a gradient's.")
    if qnode.shots.has_partitioned_shots:
        raise QlegoError(
            f"The QNode has a vector of shots. Give one number, as {setting('shots')}."
        )
    if readout := getattr(qnode.device, "readout_err", None):
        raise QlegoError(
            "The QNode's device has readout_prob, and qlego doesn't run on that device. "
            f"Take it out, and give {setting('noise', f'readout={readout}')}."
        )
    if getattr(qnode.device, "noise", None):
        raise QlegoError(
            "The QNode's device has noise, and qlego doesn't run on that device. "
            f"Take it out, and give it here as {setting('noise')}."
        )
    if not (name := qnode.device.name).startswith(_PLAIN_SIMULATORS):
        warnings.warn(
            f"The circuit won't run on the QNode's device, {name}, which gives only its wires. "
            f"{setting('backend')} says where it runs.",
            QlegoWarning,
            stacklevel=3,
        )


def is_informative(qnode: Any) -> bool:
    pipeline = qnode.compile_pipeline
    return bool(pipeline.is_informative or pipeline.has_final_transform)


def _is_measurement(value: object) -> bool:
    return isinstance(value, MeasurementProcess)


def _changes_nothing(finish: Callable[[Any], Any]) -> bool:
    marker = object()
    try:
        return finish((marker,))[0] is marker
    except Exception:
        return False


def _allclose(first: Any, second: Any, rtol: float = 1e-5, atol: float = 1e-8, **more: Any) -> bool:
    """Torch's takes no plain number, so PennyLane would check a norm in NumPy.

    That works neither in a trace nor under `torch.func`.
    """
    if not isinstance(second, int | float):
        return torch.allclose(first, second, rtol, atol, **more)
    close = (first - second).abs() <= atol + rtol * abs(second)
    while torch._C._functorch.is_functorch_wrapped_tensor(close):
        close = torch._C._functorch.get_unwrapped(close)
    return bool(close.all() if close.ndim else close)


autoray.register_function("torch", "allclose", _allclose)
