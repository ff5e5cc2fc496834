"""The PennyLane device `qlego.sim`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qml
from pennylane import measurements as kinds
from pennylane.devices import ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support

from qlego_core import Noise
from qlego_pennylane.bridge.tapes import Runner
from qlego_pennylane.bridge.translation import Engine
from qlego_pennylane.bridge.values import UnsupportedError, is_trained

_SHIFT_RULES = ("best", "parameter-shift", None)
_EXACT_METHODS = (*_SHIFT_RULES, "backprop", "adjoint", "device")
_STATISTICS = (kinds.ExpectationMP, kinds.VarianceMP, kinds.ProbabilityMP)
_SHADOWS = (kinds.ClassicalShadowMP, kinds.ShadowExpvalMP)
_ORDERS_BY_PENNYLANE = 8
_MOST_DENSE_QUBITS = 24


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
        if follows_numpy:
            seed = np.random.randint(10_000_000)  # the draw of default.qubit, so later ones agree
        elif qml.math.get_interface(seed) == "jax":
            seed = np.asarray(seed)
        self._seeds = np.random.default_rng(seed)
        self.noise = noise if isinstance(noise, Noise) else Noise.parse(noise)
        self._options = options
        self._runners: dict[tuple[int | None, str | None], Runner] = {}
        self._runner(None)

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        """Not in a channel's strength, where PennyLane turns to its own parameter-shift."""
        method = execution_config.gradient_method if execution_config else "best"
        if circuit is None:
            return method in _EXACT_METHODS
        if circuit.shots and (method not in _SHIFT_RULES or _takes_shadows(circuit)):
            return False
        return method in _EXACT_METHODS and not _trains_a_channel(circuit)

    supports_vjp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        if config.mcm_config.mcm_method not in (None, "deferred", "device"):
            raise UnsupportedError(
                f"{self.name} defers mid-circuit measurements, and has no other mcm_method."
            )
        if config.gradient_method == "backprop" and config.use_device_gradient:
            return config
        if self.supports_derivatives(config, circuit):
            # As "backprop" the device gets the interface's own arrays, and gives every order.
            return replace(config, gradient_method="backprop", use_device_gradient=True)
        if circuit and _trains_a_channel(circuit) and config.interface is qml.math.Interface.JAX:
            # Past `max_diff`, PennyLane would give JAX zeros in silence. Under jit it raises.
            config = replace(config, derivative_order=_ORDERS_BY_PENNYLANE)
        return replace(config, use_device_gradient=False, grad_on_execution=False)

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=self.name)
        pipeline.add_transform(
            preprocess.validate_measurements,
            analytic_measurements=lambda m: isinstance(m, kinds.StateMeasurement),
            sample_measurements=lambda m: isinstance(m, (kinds.SampleMeasurement, *_SHADOWS)),
            name=self.name,
        )
        return pipeline

    def execute(self, circuits: Any, execution_config: Any = None) -> Any:
        interface = execution_config.interface.get_like() if execution_config else None
        return tuple(self._execute(tape, interface) for tape in circuits)

    def _execute(self, tape: Any, interface: str | None) -> Any:
        if _reads_state(tape) or _takes_shadows(tape):
            return self._on_pennylane(tape)
        trained = tape.shots and any(map(is_trained, tape.get_parameters(trainable_only=False)))
        try:
            runs = [
                self._runner(shots, "parameter-shift" if trained else None).results(
                    tape, self.wires
                )
                for shots in tape.shots or [None]
            ]
        except UnsupportedError as error:
            if self.noise or tape.shots or not _suits_pennylane(tape):
                raise
            try:
                return self._on_pennylane(tape)
            except qml.exceptions.DeviceError:
                raise error from None
        return _unless_single([_unless_single([_as(interface, r) for r in run]) for run in runs])

    def _on_pennylane(self, tape: Any) -> Any:
        """For what needs the whole state, which `sim` seldom holds, and what has no gates here."""
        if self.noise:
            raise UnsupportedError(
                f"{self.name} can't give the state or its shadow under its noise. "
                "Write the channels as gates."
            )
        name = "default.mixed" if _channels(tape) else "default.qubit"
        device = qml.device(name, wires=self.wires, seed=self._seeds.integers(2**31))
        return qml.execute([tape], device, diff_method=None if tape.shots else "backprop")[0]

    def _runner(self, shots: int | None, gradient: str | None = None) -> Runner:
        if (shots, gradient) not in self._runners:
            seed = int(self._seeds.integers(2**31))
            engine = Engine(
                noise=self.noise, shots=shots, gradient=gradient, seed=seed, options=self._options
            )
            self._runners[shots, gradient] = Runner(engine)
        return self._runners[shots, gradient]


def _reads_state(tape: Any) -> bool:
    others = (m for m in tape.measurements if not isinstance(m, _STATISTICS))
    return not tape.shots and any(isinstance(m, kinds.StateMeasurement) for m in others)


def _takes_shadows(tape: Any) -> bool:
    return any(isinstance(measurement, _SHADOWS) for measurement in tape.measurements)


def _channels(tape: Any) -> list[Any]:
    return [op for op in tape.operations if isinstance(op, qml.operation.Channel)]


def _trains_a_channel(tape: Any) -> bool:
    return any(qml.math.requires_grad(value) for op in _channels(tape) for value in op.data)


def _suits_pennylane(tape: Any) -> bool:
    """Whether its dense state, or density matrix, would fit in memory."""
    return len(tape.wires) * (2 if _channels(tape) else 1) <= _MOST_DENSE_QUBITS


def _as(interface: str | None, result: Any) -> Any:
    """A circuit with no parameters of the interface's own still gives that interface's arrays."""
    if not isinstance(result, np.ndarray | np.generic):
        return result
    array = np.asanyarray(result)
    return array[()] if interface in (None, "numpy") else qml.math.asarray(array, like=interface)


def _unless_single(members: Sequence[Any]) -> Any:
    return members[0] if len(members) == 1 else tuple(members)
