"""PennyLane's torch layer, on qlego's backends."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_core import Backend, Noise, QlegoError, setting
from qlego_pennylane.bridge.calling import Work, check
from qlego_pennylane.bridge.retracing import Tracer
from qlego_pennylane.bridge.translation import Engine


class TorchLayer(qml.qnn.TorchLayer):  # type: ignore[misc]
    """A QNode as a torch module: `qml.qnn.TorchLayer`, with the circuit on a qlego backend.

    It has the same parameters, `state_dict` and output shapes. The quantum function is traced, and
    runs again only when something that it reads has changed. One that can't be traced runs at
    every call, and the layer's `repr` says why. The QNode's device gives only its wires.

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
        if seed is None:
            # The generator is put back, so that later layers start as they did beside PennyLane's.
            with torch.random.fork_rng(devices=[]):
                seed = int(torch.randint(2**31, ()))
        self._engine = Engine(
            backend=backend,
            noise=noise,
            shots=qnode.shots.total_shots if shots is None else shots,
            gradient=gradient,
            seed=seed,
            options=options,
        )
        self._backend = backend if isinstance(backend, str) else type(backend).__name__
        self._tracer: Tracer | None = None

    def __repr__(self) -> str:
        problem = self._tracer and self._tracer.problem
        untraced = f", not traced: it {problem}" if problem else ""
        name = getattr(self.qnode.func, "__name__", type(self.qnode.func).__name__)
        return f"<Quantum Torch Layer: func={name}, backend={self._backend}{untraced}>"

    __str__ = __repr__

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__() | {"_tracer": None}
        # A decorated function's name means the QNode, so pickle can't find the function by it.
        with suppress(AttributeError, ImportError, ValueError):
            name = f"{self.qnode.func.__module__}:{self.qnode.func.__qualname__}"
            if resolve_name(name) is self.qnode:
                state["qnode"] = _Named(name)
        return state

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
        if self._tracer is None or self._tracer.qnode is not self.qnode:
            check(self.qnode)
            names = [self.input_arg, *self.qnode_weights]
            self._tracer = Tracer(self.qnode, names, self._engine.shots, self)
        empty = x.ndim > 1 and not len(x)
        # An empty batch has the circuit of a made-up sample, one that is valid as amplitudes too.
        inputs = torch.cat([x, x.new_full((1, x.shape[1]), x.shape[1] ** -0.5)]) if empty else x
        works = self._tracer.works(inputs.cpu(), [weight.to("cpu", dtype) for weight in weights])
        results = self._shaped(_emptied(works) if empty else works, x)
        if isinstance(results, tuple):
            return tuple(result.to(x.device, dtype) for result in results)
        return results.to(x.device, dtype)

    def _shaped(self, works: Work | list[Work], x: Tensor) -> Tensor | tuple[Tensor, ...]:
        """The results as `qml.qnn.TorchLayer` joins them."""
        if isinstance(works, list):
            layout = works[0].layout
            results = [torch.stack(rows) for rows in zip(*map(self._results, works), strict=True)]
        else:
            layout, job = works.layout, works.jobs[0]
            plain = job.translation.is_plain and not works.finish
            if plain and job.per_sample.ndim == x.ndim and _is_flat_list(layout):
                return self._engine.columns(job)
            results = self._results(works)
        if isinstance(layout, int):
            return results[layout]

        def joined(part: Any) -> Tensor:
            chosen = [results[index] for index in qml.pytrees.flatten(part)[0]]
            if x.ndim > 1:
                chosen = [result[..., None].flatten(1) for result in chosen]
            return torch.hstack(chosen)

        if isinstance(layout, tuple) and len(layout) > 1:
            return tuple(map(joined, layout))
        return joined(layout)

    def _results(self, work: Work) -> list[Tensor]:
        found = [[_tensor(result) for result in self._engine.results(job)] for job in work.jobs]
        if work.finish is None:
            return found[0]
        (results,) = work.finish(tuple(r[0] if len(r) == 1 else tuple(r) for r in found))
        return list(results) if isinstance(results, tuple | list) else [results]


class _Named:
    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._name,)


def _emptied(works: Work | list[Work]) -> Work:
    work = works[0] if isinstance(works, list) else works
    rows = (
        job.per_sample if job.per_sample.ndim > 1 else job.per_sample[None] for job in work.jobs
    )
    jobs = [job._replace(per_sample=row[:0]) for job, row in zip(work.jobs, rows, strict=True)]
    return work._replace(jobs=jobs)


def _is_flat_list(layout: Any) -> bool:
    return isinstance(layout, list) and all(isinstance(part, int) for part in layout)


def _tensor(result: Any) -> Tensor:
    """Counts become a vector, in the order of their outcomes."""
    if isinstance(result, dict):
        return torch.tensor([int(result[outcome]) for outcome in sorted(result)])
    if isinstance(result, list | tuple):
        return torch.stack([_tensor(row) for row in result])
    return result if isinstance(result, Tensor) else torch.tensor(np.asarray(result))
