"""PennyLane's torch layer, on qlego's backends."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import CountsMP
from torch import Tensor

from qlego_core import Backend, DrawnSeed, Inspectable, Noise, QlegoError, layer_call, setting
from qlego_pennylane.bridge.calling import Layout, Recording, check, record, transformed
from qlego_pennylane.bridge.freezing import Frozen
from qlego_pennylane.bridge.jit import FrozenQNode
from qlego_pennylane.bridge.programs import in_torch_func, outside_checkpoints
from qlego_pennylane.bridge.rows import Batches, RowByRowError
from qlego_pennylane.bridge.tapes import Runner
from qlego_pennylane.bridge.translation import Engine


class TorchLayer(Inspectable, qml.qnn.TorchLayer):  # type: ignore[misc]
    """A QNode as a torch module: `qml.qnn.TorchLayer`, with the circuit on a qlego backend.

    It has the same parameters, `state_dict` and output shapes. The quantum function is called at
    every step, unless the QNode has been through `jit`. The QNode's device gives only its wires.

    Parameters
    ----------
    qnode : pennylane.QNode
        Takes ``inputs``, and each weight by name.
    weight_shapes : dict
        The shape of each weight.
    init_method : callable or dict, optional
        A function of `torch.nn.init`, or a function or tensor for each weight. The default is
        uniform from 0 to 2π.
    backend : str or qlego_core.Backend, default "sim"
        Where the circuit runs.
    noise : str or qlego_core.Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    shots : int, optional
        The default is the QNode's.
    gradient : str, optional
        As for `qlego_core.CircuitLayer`. It takes the place of the QNode's ``diff_method``.
    seed : int, optional
        For the shots. The default follows `torch.manual_seed`.
    options : dict, optional
        The backend's, such as ``{"backend.max_usd": 20}``.

    Examples
    --------
    >>> import pennylane as qml
    >>> import torch
    >>> from qlego_pennylane import TorchLayer
    >>> @qml.qnode(qml.device("default.qubit", wires=2))
    ... def circuit(inputs, weights):
    ...     qml.AngleEmbedding(inputs, wires=range(2))
    ...     qml.StronglyEntanglingLayers(weights, wires=range(2))
    ...     return [qml.expval(qml.Z(wire)) for wire in range(2)]
    >>> TorchLayer(circuit, {"weights": (3, 2, 3)})(torch.rand(5, 2)).shape
    torch.Size([5, 2])
    """

    _caller: "_Caller | None" = None

    def __init__(
        self,
        qnode: Any,
        weight_shapes: dict[str, Any],
        init_method: Callable[..., Any] | dict[str, Any] | None = None,
        *,
        backend: str | Backend = "sim",
        noise: str | Noise | None = None,
        shots: int | None = None,
        gradient: str | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(qnode, qml.QNode):
            raise QlegoError(
                f"TorchLayer takes a QNode, not a {type(qnode).__name__}. "
                "Decorate the function with @qml.qnode(qml.device('default.qubit'))."
            )
        super().__init__(qnode, weight_shapes, init_method)
        check(qnode)
        self._qnode_shots, self._first_entries = qnode.shots, dict(self.qnode_weights)
        settings = {"noise": noise, "shots": shots, "gradient": gradient, "options": options}
        if engine := _engine_of_jit(qnode):
            if backend != "sim" or any(each is not None for each in (seed, *settings.values())):
                raise QlegoError("Give the settings to jit or to TorchLayer, and not to both.")
            backend = qnode.jit_state.settings.get("backend", backend)
        elif seed is None:
            # The generator is put back, so that later layers start as they did beside PennyLane's.
            with torch.random.fork_rng(devices=[]):
                seed = DrawnSeed(torch.randint(2**31, ()))
        if shots is None:
            settings["shots"] = qnode.shots.total_shots
        self._engine = engine or Engine(backend=backend, seed=seed, **settings)
        self._backend = backend if isinstance(backend, str) else type(backend).__name__

    def __repr__(self) -> str:
        name = getattr(self.qnode.func, "__name__", type(self.qnode.func).__name__)
        return f"<Quantum Torch Layer: func={name}, backend={self._backend}>"

    __str__ = __repr__

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__() | {"_caller": None}
        # A decorated function's name means the QNode, so pickle can't find the function by it.
        with suppress(AttributeError, ImportError, ValueError):
            name = f"{self.qnode.func.__module__}:{self.qnode.func.__qualname__}"
            if resolve_name(name) is self.qnode:
                state["qnode"] = _Named(name)
        return state

    def forward(self, inputs: Tensor) -> Tensor:
        """The QNode's results for one sample, or for each along the last axis."""
        if inputs.ndim != 2:
            return super().forward(inputs)  # type: ignore[no-any-return]
        # PennyLane's two reshapes would be a tenth of a small circuit's step.
        results = self._evaluate_qnode(inputs)
        return torch.stack(results) if isinstance(results, tuple) else results

    @layer_call
    def _evaluate_qnode(self, x: Tensor) -> Any:
        # `functional_call` replaces the attribute, and code for PennyLane may replace the entry.
        weights = [
            getattr(self, name) if entry is self._first_entries.get(name) else entry
            for name, entry in self.qnode_weights.items()
        ]
        real = x.is_floating_point() or x.is_complex()
        dtype = x.dtype.to_real() if real else (weights or [torch.zeros(())])[0].dtype
        if self.qnode.shots is not self._qnode_shots and self.qnode.shots != self._qnode_shots:
            raise QlegoError(
                "The QNode's shots have changed since the layer was made. Make another layer with "
                f"{setting('shots')}, and load this one's state_dict into it."
            )
        if (caller := self._caller) is None or caller.qnode is not self.qnode:
            check(self.qnode)
            if _engine_of_jit(self.qnode) not in (None, self._engine):
                raise QlegoError("The new QNode has settings of its own. Make a new layer for it.")
            names = [self.input_arg, *self.qnode_weights]
            caller = self._caller = _Caller(self.qnode, names, self._engine)
        if not in_torch_func():
            caller.latest = x.detach()
        arguments = x.cpu(), *[weight.to("cpu", dtype) for weight in weights]
        with outside_checkpoints():
            layout, results = caller(*arguments)
        results = _joined(layout, results, x)
        if isinstance(results, tuple):
            return tuple(result.to(x.device, dtype) for result in results)
        return results.to(x.device, dtype)

    def _example(self) -> tuple[Tensor]:
        """The latest input. Before any, a feature for each wire, or else for each amplitude."""
        if self._caller and (latest := self._caller.latest) is not None and latest.numel():
            return (latest.clone(),)
        wires = len(self.qnode.device.wires or ())
        for width in (wires, 2 ** min(wires, 20)) if wires else ():
            rows = torch.linspace(0.1, 0.9, 3 * width).reshape(3, width)
            with suppress(Exception):
                self._recorded((rows := rows / rows.norm(dim=1, keepdim=True),), {})
                return (rows,)
        raise QlegoError("This layer hasn't been called yet. Give an input, as in layer.draw(x).")


class _Caller:
    """From the inputs and the weights to the results, by the function or by its frozen trace."""

    latest: Tensor | None = None

    def __init__(self, qnode: Any, names: list[str], engine: Engine) -> None:
        self.qnode, self._names, self._shots = qnode, names, engine.shots
        self._runner, self._batches = Runner(engine, bake=True), Batches()
        frozen = isinstance(qnode, FrozenQNode)
        self._frozen = Frozen(qnode, self._recording, self._runner) if frozen else None

    def __call__(self, inputs: Tensor, *weights: Tensor) -> tuple[Layout, Any]:
        """The results are a list of tensors, or one tensor that holds them side by side."""
        if inputs.ndim > 1 and not len(inputs):
            return self._of_no_rows(inputs, weights)
        if not self._batches.is_row_by_row(inputs):
            with suppress(RowByRowError):
                return self._results(inputs, *weights, joined=True)
        layouts, rows = zip(*(self._results(row, *weights) for row in inputs), strict=True)
        results = [torch.stack(each) for each in zip(*rows, strict=True)]
        return layouts[0]._replace(batched=True), results

    def _results(self, *arguments: Tensor, joined: bool = False) -> tuple[Layout, Any]:
        double = any(each.dtype in (torch.float64, torch.complex128) for each in arguments)
        dtype = torch.float64 if double else torch.float32
        if self._frozen:
            layout, results = self._frozen(arguments, {}, dtype, joined)
        else:
            recording, wires = self._recording(arguments, {}), self.qnode.device.wires
            layout, results = recording.layout, self._runner.run(recording, wires, dtype, joined)
        return layout, results if isinstance(results, Tensor) else [*map(_tensor, results)]

    def _recording(self, arguments: Sequence[Tensor], _: object) -> Recording:
        def recorded(inputs: Tensor) -> tuple[Any, Layout]:
            named = dict(zip(self._names, (inputs, *arguments[1:]), strict=True))
            return record(self.qnode.func, (), named, self._shots)

        inputs = arguments[0]
        tape, layout = (
            self._batches.record(recorded, inputs) if inputs.ndim > 1 else recorded(inputs)
        )
        return transformed(self.qnode, _with_every_count(tape), layout)

    def _of_no_rows(self, inputs: Tensor, weights: Sequence[Tensor]) -> tuple[Layout, Any]:
        """The shapes of a made-up sample, valid as amplitudes too. It is never sent."""
        sample = inputs.new_full((1, inputs.shape[1]), inputs.shape[1] ** -0.5)
        free = _Caller(self.qnode, self._names, Engine(shots=self._shots, seed=0))
        free._frozen = None
        layout, results = free(torch.cat([inputs, sample]), *weights)
        rows = results if layout.batched else [result[None] for result in results]
        return layout._replace(batched=True), [result[:0] for result in rows]


def _engine_of_jit(qnode: Any) -> Engine | None:
    """If `jit` was given settings. The layer then shares its cap and its journal."""
    if not isinstance(qnode, FrozenQNode) or not qnode.jit_state.settings:
        return None
    if qnode.jit_state.frozen is None:
        qnode.jit_state.prepare(qnode)
    return runner.engine if (runner := qnode.jit_state.runner) else None


def _joined(layout: Layout, results: Any, x: Tensor) -> Any:
    """The results as `qml.qnn.TorchLayer` joins them."""
    lacks_rows = x.ndim > 1 and not layout.batched
    if isinstance(results, Tensor):
        return results.repeat(len(x), 1) if lacks_rows else results
    if lacks_rows:
        results = [torch.stack([result] * len(x)) for result in results]
    if isinstance(tree := layout.tree, int):
        return results[tree]

    def joined(part: Any) -> Tensor:
        chosen = [results[index] for index in qml.pytrees.flatten(part)[0]]
        if x.ndim > 1:
            chosen = [result[..., None].flatten(1) for result in chosen]
        return torch.hstack(chosen)

    return tuple(map(joined, tree)) if isinstance(tree, tuple) and len(tree) > 1 else joined(tree)


def _with_every_count(tape: Any) -> Any:
    """Counts of every outcome, seen or not, so that they fill a tensor."""
    if not any(isinstance(m, CountsMP) for m in tape.measurements):
        return tape
    measurements = [m.__copy__() for m in tape.measurements]
    for measurement in measurements:
        if isinstance(measurement, CountsMP):
            measurement.all_outcomes = True
    return tape.copy(measurements=measurements)


class _Named:
    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._name,)


def _tensor(result: Any) -> Tensor:
    """Counts become a vector, in the order of their outcomes."""
    if isinstance(result, dict):
        return torch.tensor([int(result[outcome]) for outcome in sorted(result)])
    if isinstance(result, list | tuple):
        return torch.stack([_tensor(row) for row in result])
    return result if isinstance(result, Tensor) else torch.tensor(np.asarray(result))
