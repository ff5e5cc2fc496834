"""Putting an encoder, a head and a backend together, and refusing what can't work."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import torch

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.blocks.module import ModuleHead
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.lightcone import live_angles
from qlego_core.circuit.noise import Noise
from qlego_core.execution.executor import Executor
from qlego_core.protocols.backend import Backend
from qlego_core.protocols.solved import SolvedHead
from qlego_core.protocols.trained import ClassicalHead, Encoder
from qlego_core.registry.making import Block, make_block
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind
from qlego_core.training.model import (
    CircuitModel,
    ClassicalModel,
    Model,
    QuantumModel,
    prediction_requests,
    request_sizes,
    seeded_torch,
)
from qlego_core.training.module import ModuleModel
from qlego_core.training.objectives import Objective
from qlego_core.training.readout import default_readout, make_readout
from qlego_core.training.solved import BasicEncoder, SolvedModel
from qlego_core.training.spec import Objects, RunSettings, RunSpec
from qlego_core.training.untrusted import refuse_stored_imports

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Assembly:
    """The trained half, built and checked. A classical head has no executor.

    `assemble(spec, objective, objects)` builds the same model again.
    """

    spec: RunSpec
    objects: Objects
    objective: Objective
    encoder: Block[Encoder]
    head: Block[Any]
    backend: Block[Backend]
    model: Model
    executor: Executor | None
    width: int

    @property
    def solution(self) -> str | None:
        """What a head that fits by solving is, in words. None for any other head."""
        return self.model.solver.description() if isinstance(self.model, SolvedModel) else None

    def with_settings(self, **settings: object) -> "Assembly":
        """The same model, to be trained or examined with other settings, such as a rate."""
        return replace(self, spec=self.spec.with_settings(settings))

    def requests(self, samples: int) -> list[int]:
        """The rows of each request that the trained model sends to predict so many samples."""
        if isinstance(self.model, ModuleModel):
            return [n for size in request_sizes(samples) for n in self.model.requests(size)]
        each = self.model.circuits_a_sample if isinstance(self.model, CircuitModel) else 1
        return prediction_requests(samples, each)

    def executed_on(self, *, training: bool = False) -> str:
        """Where the circuit runs for the test, or for training."""
        if self.executor is None:
            return f"classical computation: the head {self.head.name} runs no circuit"
        executor = self.executor.for_training if training else self.executor
        words = executor.plan(self.spec.batch_size).executed_on
        return words if executor is self.executor else f"the twin of {self.backend.name}, {words}"


def assemble(
    spec: RunSpec,
    objective: Objective,
    objects: Objects | None = None,
    *,
    saved: Circuit | None = None,
    variant: str = "head",
    progress: Progress = SILENT,
) -> Assembly:
    """Build the untrained model. `saved` is the circuit of a run that is being loaded.

    The `variant` "unentangled" keeps only the one-qubit gates, which works for any head. A user's
    own model also has the variant "classical", with a classical layer for each circuit.
    """
    objects, entangled = objects or {}, variant != "unentangled"
    kinds: tuple[Kind, ...] = ("encoder", "head", "backend")
    with seeded_torch(derive_seed(spec.seed, "initial weights")):
        encoder, head, backend = (make_block_of(k, spec, objects) for k in kinds)
        if saved is None:
            refuse_stored_imports(head)
        width = encoder.instance.width(spec.qubits)
        model: Model
        if isinstance(head.instance, ClassicalHead):
            _refuse_circuit_settings(spec, objects, head.name, backend.name, progress)
            head.instance.build(width, objective.width, 3 * spec.qubits * spec.layers)
            model = ClassicalModel(head.instance)
        elif isinstance(head.instance, ModuleHead):
            model = ModuleModel(head.instance, width, objective.width, variant)
            model.check_settings(spec, objects, progress, trained=saved is not None)
            _as_saved(model.circuit, saved, encoder, head)
            if model.circuit is None and variant == "head":
                _refuse_circuit_settings(spec, objects, head.name, backend.name, progress)
        elif isinstance(head.instance, SolvedHead):
            circuit = _circuit(spec, encoder, head, objective.width, saved, entangled=entangled)
            model = SolvedModel(head.instance, circuit, width)
        else:
            readout = head.options["readout"] or default_readout(objective, spec.qubits)
            head = replace(head, options={**head.options, "readout": readout})
            circuit = _circuit(spec, encoder, head, objective.width, saved, entangled=entangled)
            model = _quantum_model(circuit, encoder, head, width, objective.width, progress)
            width = model.front.in_features if model.front else width
    executor, used = None, [head]
    if not isinstance(model, ClassicalModel) and model.circuit:
        executor = _executor(spec, objective, model.circuit, backend)
        spec = spec.with_settings({"shots": executor.shots, "gradient": executor.gradient})
        used = [backend] if isinstance(model, ModuleModel) else [encoder, head, backend]
    options = spec.options_of("feature")
    options |= {f"{b.kind}.{name}": v for b in used for name, v in b.stored_options.items()}
    objects = {k: v for k, v in spec.options.items() if k not in options} | dict(objects)
    names = {"encoder": encoder.name, "head": head.name, "backend": backend.name}
    spec = spec.with_settings({**names, "options": options})
    return Assembly(spec, objects, objective, encoder, head, backend, model, executor, width)


def make_block_of(kind: Kind, settings: RunSettings, objects: Objects) -> Block[Any]:
    return make_block(
        kind, objects.get(kind, getattr(settings, kind)), given_options(kind, settings, objects)
    )


def given_options(kind: Kind, settings: RunSettings, objects: Objects) -> dict[str, Any]:
    """One block's options, without their prefix."""
    return by_kind(settings.options | {k: v for k, v in objects.items() if "." in k})[kind]


def _circuit(
    spec: RunSpec,
    encoder: Block[Encoder],
    head: Block[Any],
    outputs: int,
    saved: Circuit | None,
    *,
    entangled: bool,
) -> Circuit:
    circuit: Circuit
    if isinstance(head.instance, SolvedHead):
        basic = BasicEncoder(encoder.instance, spec.qubits)
        circuit = head.instance.build(basic, spec.qubits, spec.layers)
    elif saved is None:
        circuit = head.instance.build(encoder.instance.build(spec.qubits), spec.layers)
    else:
        circuit = head.instance.rebuild(encoder.instance.build(spec.qubits), spec.layers, saved)
    if head.options.get("readout") == "first":
        circuit = replace(circuit, observables=circuit.observables[:outputs])
    return _as_saved(circuit if entangled else circuit.unentangled, saved, encoder, head)


def _as_saved(circuit: T, saved: Circuit | None, encoder: Block[Encoder], head: Block[Any]) -> T:
    if saved is not None and circuit != saved:
        raise QlegoError(
            f"The encoder {encoder.name} and the head {head.name} now build another circuit than "
            "the one that the run was trained with. Use the versions named in its manifest.json."
        )
    return circuit


def _quantum_model(
    circuit: Circuit,
    encoder: Block[Encoder],
    head: Block[Any],
    width: int,
    outputs: int,
    progress: Progress,
) -> QuantumModel:
    readout = make_readout(str(head.options["readout"]), circuit.columns, outputs)
    model = QuantumModel(encoder.instance, head.instance, readout, circuit)
    filled = [tuple(slots.shape) for slots in model.eval().slots(torch.zeros(2, width))]
    needed = [(2, circuit.sample_slots), (circuit.shared_slots,)]
    if filled != needed:
        raise QlegoError(
            f"For two samples the head {head.name} filled slots of shapes {filled}, "
            f"and its circuit needs {needed}."
        )
    if head.options["readout"] == "first":
        _warn_of_unseen_qubits(circuit, progress)
    model.front = head.instance.layer_before_encoder(width)
    return model


def _executor(
    spec: RunSpec, objective: Objective, circuit: Circuit, backend: Block[Backend]
) -> Executor:
    if spec.auto_shots and not objective.decides:
        raise QlegoError(
            f"{setting('shots', 'auto')} stops once a sample's class is clear, and "
            f"{objective.task} has no classes. Give a number, such as {setting('shots', 1024)}."
        )
    settings = spec.model_dump(include={"shots", "auto_shots", "gradient", "seed"})
    executor = Executor(circuit, backend, noise=Noise.parse(spec.noise), **settings)
    executor.plan(spec.batch_size)
    return executor


def _refuse_circuit_settings(
    spec: RunSpec, objects: Objects, head: str, backend: str, progress: Progress
) -> None:
    asked = (Noise.parse(spec.noise), spec.shots or spec.auto_shots, spec.gradient)
    given = list(compress(("noise", "shots", "gradient"), asked))
    given += [key for key in (*spec.options, *objects) if key.startswith(("backend.", "encoder."))]
    if given:
        raise QlegoError(
            f"The head {head} is classical and runs no circuit, so it can't honour "
            f"{', '.join(map(setting, given))}. Leave that out, or use a quantum head."
        )
    if backend != "sim":
        progress.warn(f"The head {head} is classical, so nothing runs on the backend {backend}.")


def _warn_of_unseen_qubits(circuit: Circuit, progress: Progress) -> None:
    reads = zip(circuit.slots, live_angles(circuit), strict=True)
    gates = (gate for gate in circuit.gates if isinstance(gate.angle, Slot))
    seen = {
        qubit
        for gate, (slot, live) in zip(gates, reads, strict=True)
        if live and not slot.shared
        for qubit in gate.qubits
    }
    if len(seen) < circuit.qubits:
        progress.warn(
            f"With head.readout=first the logits see the features of only {len(seen)} of the "
            f"{circuit.qubits} qubits. head.readout=pooled sees them all."
        )
