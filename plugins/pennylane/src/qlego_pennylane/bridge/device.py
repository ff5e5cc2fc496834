"""The PennyLane device `qlego.sim`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qml
import torch
from autograd.tracer import isbox
from pennylane import measurements as kinds
from pennylane.devices import ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from torch import Tensor

from qlego_core import Noise
from qlego_pennylane.bridge import derivatives
from qlego_pennylane.bridge.derivatives import unless_single
from qlego_pennylane.bridge.translation import Engine, translate
from qlego_pennylane.bridge.values import UnsupportedError

_OWN_METHODS = ("best", "backprop", "adjoint", "device")
_STATISTICS = (kinds.ExpectationMP, kinds.VarianceMP, kinds.ProbabilityMP)
_SHADOWS = (kinds.ClassicalShadowMP, kinds.ShadowExpvalMP)


@simulator_tracking
@single_tape_support
class SimDevice(qml.devices.Device):  # type: ignore[misc]
    """qlego's simulator, in double precision. The plugin's README lists what it refuses.

    `noise` follows every gate, and `options` are `sim`'s, such as `{"backend.memory_gb": 8}`.
    """

    name = "qlego.sim"

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        seed: Any = "global",
        *,
        noise: str | Noise | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        follows_numpy = isinstance(seed, str) and seed == "global"
        self._seeds = np.random.default_rng(np.random.randint(2**31) if follows_numpy else seed)
        self.noise = noise if isinstance(noise, Noise) else Noise.parse(noise)
        self._options = options
        self._engines: dict[int | None, Engine] = {}
        self._engine(None)

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        """Not with shots or a trained channel, where PennyLane turns to parameter-shift."""
        if execution_config is not None and execution_config.gradient_method not in _OWN_METHODS:
            return False
        if circuit is None:
            return True
        channels = (op for op in circuit.operations if isinstance(op, qml.operation.Channel))
        trained = any(qml.math.requires_grad(p) for channel in channels for p in channel.data)
        return not (circuit.shots or trained)

    supports_vjp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        if config.mcm_config.mcm_method not in (None, "deferred", "device"):
            raise UnsupportedError(
                f"{self.name} defers mid-circuit measurements, and has no other mcm_method."
            )
        if (method := config.gradient_method) not in _OWN_METHODS:
            return replace(config, use_device_gradient=False, grad_on_execution=False)
        # Whatever it is called, the simulator's adjoint method does the work. As "backprop" it
        # gets torch's or autograd's arrays as they are, and gives every order of derivative.
        interface = config.interface.get_like()
        direct = interface in ("torch", "autograd") or (circuit and _reads_state(circuit))
        if direct or (interface != "jax" and method in ("best", "backprop")):
            return replace(config, gradient_method="backprop", use_device_gradient=True)
        if config.derivative_order > 1:
            return replace(config, gradient_method=qml.gradients.param_shift)
        return replace(config, gradient_method="adjoint", use_device_gradient=True)

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=self.name)
        pipeline.add_transform(
            preprocess.validate_measurements,
            analytic_measurements=lambda m: isinstance(m, kinds.StateMeasurement),
            sample_measurements=lambda m: isinstance(m, (kinds.SampleMeasurement, *_SHADOWS)),
            name=self.name,
        )
        if execution_config is not None and execution_config.gradient_method == "adjoint":
            pipeline.add_transform(_with_scalar_parameters)
        return pipeline

    def execute(self, circuits: Any, execution_config: Any = None) -> Any:
        return tuple(map(self._execute, circuits))

    def compute_derivatives(self, circuits: Any, execution_config: Any = None) -> Any:
        return tuple(derivatives.jacobian(self._results, tape) for tape in circuits)

    def compute_vjp(self, circuits: Any, cotangents: Any, execution_config: Any = None) -> Any:
        pairs = zip(circuits, cotangents, strict=True)
        return tuple(derivatives.pullback(self._results, tape, given) for tape, given in pairs)

    def _execute(self, tape: Any) -> Any:
        if _reads_state(tape) or any(isinstance(m, _SHADOWS) for m in tape.measurements):
            return self._on_pennylane(tape)
        parameters = tape.get_parameters(trainable_only=False)
        if boxed := [index for index, value in enumerate(parameters) if isbox(value)]:
            return unless_single(derivatives.through_autograd(self._results, tape, boxed))
        keep = not tape.shots and any(isinstance(value, Tensor) for value in parameters)
        runs = [self._results(tape, shots) for shots in (tape.shots or [None])]
        return unless_single([unless_single(run if keep else _arrays(run)) for run in runs])

    def _results(self, tape: Any, shots: int | None = None) -> list[Any]:
        return self._engine(shots).results(translate(tape, self.wires, torch.float64, bake=False))

    def _on_pennylane(self, tape: Any) -> Any:
        """The simulator seldom holds the whole state, so PennyLane's own code computes that."""
        if self.noise:
            raise UnsupportedError(
                f"{self.name} can't give the state or its shadow under its noise. "
                "Write the channels as gates."
            )
        mixed = any(isinstance(op, qml.operation.Channel) for op in tape.operations)
        name, seed = "default.mixed" if mixed else "default.qubit", self._seeds.integers(2**31)
        device = qml.device(name, wires=self.wires, seed=seed)
        return qml.execute([tape], device, diff_method=None if tape.shots else "backprop")[0]

    def _engine(self, shots: int | None) -> Engine:
        if shots not in self._engines:
            seed = int(self._seeds.integers(2**31))
            self._engines[shots] = Engine(
                noise=self.noise, shots=shots, seed=seed, options=self._options
            )
        return self._engines[shots]


def _reads_state(tape: Any) -> bool:
    others = (m for m in tape.measurements if not isinstance(m, _STATISTICS))
    return not tape.shots and any(isinstance(m, kinds.StateMeasurement) for m in others)


def _arrays(results: Sequence[Any]) -> list[Any]:
    arrays = (r.detach().numpy() if isinstance(r, Tensor) else r for r in results)
    return [r[()] if isinstance(r, np.ndarray) else r for r in arrays]


@qml.transform  # type: ignore[untyped-decorator]
def _with_scalar_parameters(tape: Any) -> Any:
    """PennyLane applies a device's Jacobian only to trainable parameters that are one number."""

    def is_scalar(operation: Any) -> bool:
        return not any(qml.math.ndim(p) and qml.math.requires_grad(p) for p in operation.data)

    if all(map(is_scalar, tape.operations)):
        return (tape,), lambda results: results[0]
    pipeline = qml.CompilePipeline(qml.defer_measurements, qml.transforms.broadcast_expand)
    pipeline.add_transform(preprocess.decompose, is_scalar, name=SimDevice.name)
    tapes, finish = pipeline((tape,))
    return tapes, lambda results: finish(results)[0]
