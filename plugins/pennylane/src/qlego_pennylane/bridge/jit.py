"""`jit`: a QNode whose function is frozen, and whose circuits run on a qlego backend."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_core import Backend, DrawnSeed, Inspectable, Noise, QlegoError, layer_call, setting
from qlego_pennylane.bridge import calling
from qlego_pennylane.bridge.arguments import as_numpy
from qlego_pennylane.bridge.freezing import Frozen
from qlego_pennylane.bridge.programs import outside_checkpoints
from qlego_pennylane.bridge.tapes import Runner
from qlego_pennylane.bridge.translation import Engine
from qlego_pennylane.bridge.values import UnsupportedError, as_tensor


def jit(
    qnode: Any = None,
    *,
    backend: str | Backend | None = None,
    noise: str | Noise | None = None,
    shots: int | None = None,
    gradient: str | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Freeze a QNode's function, and run its circuit on a qlego backend. Also a decorator.

    The function is traced once for each kind of call. Arrays and floats are traced, in lists and
    dicts too, and a change in any other argument traces again. What the function reads from
    outside is read once, but for trainable torch tensors. Now and then it is called again, and a
    trace that no longer agrees raises `QlegoError`. A function that can't be frozen is called
    every time, with one warning that says why.

    Parameters
    ----------
    qnode : pennylane.QNode
        With any signature, for NumPy, autograd, torch or JAX. Its device gives only the wires.
    backend : str or qlego_core.Backend, default "sim"
        Where the circuit runs.
    noise : str or qlego_core.Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    shots : int, optional
        The default is the QNode's.
    gradient : str, optional
        As for `qlego_core.CircuitLayer`. On `sim` the default is the exact gradient, and with
        shots "parameter-shift", or "spsa" if that is the QNode's ``diff_method``.
    seed : int, optional
        For the shots. The default follows the seed of the QNode's device.
    options : dict, optional
        The backend's, such as ``{"backend.max_usd": 20}``.

    Returns
    -------
    pennylane.QNode
        It returns what the given one would, and may be drawn, transformed or put in a layer.

    Examples
    --------
    >>> import pennylane as qml
    >>> from qlego_pennylane import jit
    >>> @jit
    ... @qml.qnode(qml.device("default.qubit"))
    ... def circuit(weights, x):
    ...     qml.RX(weights[0] * x, 0)
    ...     return qml.expval(qml.Z(0))
    >>> qml.grad(circuit)(qml.numpy.array([0.5]), 2.0).round(3).tolist()
    [-1.683]
    """
    given = {"backend": backend, "noise": noise, "shots": shots, "gradient": gradient}
    given |= {"seed": seed, "options": options}  # type: ignore[dict-item]
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if qnode is None:
        return partial(jit, **settings)
    if not isinstance(qnode, qml.QNode):
        raise QlegoError(
            f"jit takes a QNode, not a {type(qnode).__name__}. Write @jit above @qml.qnode(...)."
        )
    if isinstance(qnode, FrozenQNode) and qnode.jit_state.settings:
        raise QlegoError("This QNode has been through jit already. Give all its settings there.")
    frozen = _copied(qnode)
    if shots is not None:
        frozen._set_shots(shots)
    frozen.jit_state = _State(settings)
    frozen.jit_state.prepare(frozen)
    return frozen


class FrozenQNode(Inspectable, qml.QNode):  # type: ignore[misc]
    """What `jit` returns. A copy, as a transform or `set_shots` makes, is traced anew."""

    jit_state: "_State"

    @layer_call
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        state = self.jit_state
        state.latest = args, kwargs
        if (frozen := state.frozen) is None:
            frozen = state.prepare(self)
        if frozen is None or ("shots" in kwargs and not self._qfunc_uses_shots_arg):
            if state.settings:
                raise QlegoError(f"Give jit the {setting('shots')}, and not each call.")
            return super().__call__(*args, **kwargs)
        if getattr(self.device, "_debugger", None) and not state.settings:  # qml.snapshots
            return super().__call__(*args, **kwargs)
        try:
            with outside_checkpoints():
                layout, results = frozen(args, kwargs)
        except UnsupportedError as error:
            if state.settings:
                raise
            frozen.warn(f"it runs on its own device. {error}")
            return super().__call__(*args, **kwargs)
        if (tracker := self.device.tracker).active:
            rows = len(results[0]) if layout.batched else 1
            tracker.update(batches=1, simulations=1, executions=rows)
            tracker.record()
        if self._interface is qml.math.Interface.TORCH:
            results = [r if isinstance(r, dict) else as_tensor(r) for r in results]
        if state.rounds_means and isinstance(results[0], Tensor):
            dtype = torch.get_default_dtype()
            results = [r.to(dtype) if r.ndim == layout.batched else r for r in results]
        return layout.filled(results)

    def update(self, **kwargs: Any) -> "FrozenQNode":
        """A copy with other arguments of the QNode, and the same settings of `jit`."""
        other = _copied(super().update(**kwargs))
        other.jit_state = self.__copy__().jit_state
        return other

    def __copy__(self) -> "FrozenQNode":
        other = _copied(self)
        other.jit_state = _State(self.jit_state.settings, self.jit_state.runner)
        return other

    def _recorded(self, example: tuple[Any, ...], keywords: Any) -> Any:
        """Without an example, the latest call stands for one."""
        state, latest = self.jit_state, self.jit_state.latest
        if latest and not example and not keywords:
            example, keywords = latest
        if self.interface.startswith("jax"):  # JAX's compiled code runs its circuits unseen.
            return self.update(interface="auto")._recorded(example, keywords)
        try:
            return super()._recorded(*as_numpy((example, keywords)))
        except TypeError as error:
            if example or keywords:
                raise
            raise QlegoError("Give the arguments of a call, as in circuit.draw(w, x).") from error
        finally:
            state.latest = latest


class _State:
    """One attribute, since PennyLane's layer passes on to a QNode any name that the QNode has."""

    def __init__(self, settings: dict[str, Any], runner: Runner | None = None) -> None:
        self.settings, self.runner = settings, runner
        self.frozen: Frozen | None = None
        self.rounds_means = False
        self.latest: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the options of a billed backend: a copy gets no cap of its own to spend."""
        settings = self.settings if self._is_on_sim else {"backend": self.settings["backend"]}
        return _State, (settings, self.runner if settings else None)

    def prepare(self, qnode: Any) -> Frozen | None:
        """None for a QNode that PennyLane itself must run, such as a gradient's or a drawing's."""
        own_noise = getattr(qnode.device, "readout_err", None) or getattr(
            qnode.device, "noise", None
        )
        if not self.settings and (own_noise or qnode.shots.has_partitioned_shots):
            if self.runner is None:
                self.runner = _exact()
                cause = "its device has noise" if own_noise else "it has a vector of shots"
                Frozen(qnode, partial(_record, qnode), self.runner).warn(
                    f"{cause}, so it runs there"
                )
            return None
        if not self.settings and calling.is_informative(qnode):
            return None
        calling.check(qnode)
        shots = qnode.shots.total_shots
        if self.runner is None or self.runner.engine.shots != shots:
            if self.runner and not self._is_on_sim:
                raise QlegoError(f"On this backend, give jit the {setting('shots')}.")
            self.runner = Runner(self._engine(qnode)) if self.settings or shots else _exact()
        # Lightning's means are Python floats, which reach torch in its default precision.
        self.rounds_means = qnode.device.name.startswith("lightning.") and not shots
        self.frozen = Frozen(qnode, partial(_record, qnode), self.runner)
        return self.frozen

    @property
    def _is_on_sim(self) -> bool:
        return bool(self.settings.get("backend", "sim") == "sim")

    def _engine(self, qnode: Any) -> Engine:
        settings = self.settings | {"shots": qnode.shots.total_shots}
        if settings["shots"] and self._is_on_sim:
            spsa = qnode.diff_method in ("spsa", qml.gradients.spsa_grad)
            settings.setdefault("gradient", "spsa" if spsa else "parameter-shift")
        seeds = getattr(qnode.device, "_rng", None) or np.random.default_rng()
        return Engine(**{"seed": DrawnSeed(seeds.integers(2**31))} | settings)


@cache
def _exact() -> Runner:
    """Shared, so that a QNode that is made for a single call finds its circuit compiled."""
    return Runner(Engine(shots=None, seed=0))


def _record(qnode: Any, args: Any, kwargs: Any) -> calling.Recording:
    tape, layout = calling.record(qnode.func, args, kwargs, qnode.shots.total_shots)
    return calling.transformed(
        qnode, tape, layout._replace(batched=bool(calling.batch_sizes(tape)))
    )


def _copied(qnode: Any) -> FrozenQNode:
    other: FrozenQNode = qml.QNode.__copy__(qnode)
    other.__class__ = FrozenQNode
    return other
