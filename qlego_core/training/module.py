"""A user's own torch model as a head. Its circuits are found by calling it."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.blocks.module import ModuleHead, is_own_model
from qlego_core.circuit import Circuit
from qlego_core.execution.compiled import CompiledCircuit
from qlego_core.execution.executor import Executor
from qlego_core.execution.redirection import Recording, Redirection, scaled_requests
from qlego_core.training.spec import Objects, RunSpec
from qlego_core.training.stand_ins import StandIns, layer_uses

_PROBED = 7  # samples: a number that no other axis of a model is likely to have
_USE_OURS = "Use the TorchLayer or jit of qlego_pennylane, or the layers of qlego_qiskit."


class ModuleModel(nn.Module):
    """The user's `module`, with its circuits run by the executor that each call is given.

    `circuit` is the largest of them, or None. The `variant` "unentangled" drops their gates on
    several qubits, and "classical" has a classical layer in the place of each.
    """

    def __init__(
        self, head: ModuleHead, features: int, outputs: int, variant: str = "head"
    ) -> None:
        super().__init__()
        self.name, self.module = head.block_name, _built(head, features, outputs).cpu().eval()
        self._entangled, self._takes_log = variant != "unentangled", False
        self._rerouting = _Rerouting(None)
        first, second = self._probe(features, outputs)
        self._requests, uses = first.requests, layer_uses(self, first, second)
        self._quantum = {parameter for use in uses.values() for parameter in use.parameters}
        self.stand_ins = StandIns(uses) if variant == "classical" else None
        circuits = [] if self.stand_ins else [each.compiled.circuit for each in first.requests]
        largest = max(circuits, key=lambda c: (c.qubits, len(c.gates)), default=None)
        self.circuit: Circuit | None = largest and _as_run(largest, self._entangled)

    def forward(self, features: Tensor, executor: Executor | None) -> Tensor:
        like = next((p for p in self.module.parameters() if p.is_floating_point()), features)
        with self.running(executor):
            outputs: Tensor = self.module(features.to(like.dtype))
        outputs = outputs.reshape(len(features), -1).float()
        return outputs.clamp_min(1e-7).log() if self._takes_log else outputs

    def running(self, executor: Executor | None) -> AbstractContextManager[None]:
        """Within this, the module's circuits go to the executor, or to their stand-ins."""
        if executor is None:
            return (self.stand_ins.redirection() if self.stand_ins else _Rerouting(None)).active()
        if self._rerouting.executor is not executor:
            self._rerouting = _Rerouting(executor, self._entangled)
        return self._rerouting.active()

    def requests(self, samples: int) -> list[int]:
        """The rows of each request for one batch of samples."""
        return scaled_requests([len(r.per_sample) for r in self._requests], _PROBED, samples)

    def parameter_counts(self) -> tuple[int, int]:
        trained = [p for p in self.parameters() if p.requires_grad]
        quantum = sum(p.numel() for p in trained if p in self._quantum)
        return quantum, sum(p.numel() for p in trained) - quantum

    def check_settings(
        self, spec: RunSpec, objects: Objects, progress: Progress, *, trained: bool
    ) -> None:
        """Refuse what the model can't honour, and a layer's own setting that would be dropped."""
        if not is_own_model(spec.head):
            raise QlegoError(f"The head of this run is {spec.head}. Leave out {setting('head')}.")
        unused = {
            setting("layers"): spec.layers != 1,
            setting("encoder"): spec.encoder != "tpe" or "encoder" in objects,
            setting("shots", "auto"): spec.auto_shots,
            setting("lr", "theorem3"): spec.lr == "theorem3",
        } | dict.fromkeys(spec.options_of("encoder"), True)
        for name in filter(unused.get, unused):
            raise QlegoError(
                f"The head {self.name} makes its own circuits, and can't honour {name}."
            )
        for own in () if trained else (request.compiled for request in self._requests):
            dropped = {
                "backend": own.backend.name != "sim" == spec.backend and "backend" not in objects,
                "noise": own.noise and not spec.noise,
                "shots": own.shots and not spec.shots,
            }
            for name in filter(dropped.get, dropped):
                raise QlegoError(
                    f"A layer of the head {self.name} sets its own {name}, and here the run's "
                    f"settings hold. Take it out of the model, and give it as {setting(name)}."
                )
        if not (self._requests or trained) and {"pennylane", "qiskit"} & sys.modules.keys():
            progress.warn(
                f"The head {self.name} runs no circuit on qlego, so it counts as classical. If it "
                f"has one: {_USE_OURS}"
            )

    def _probe(self, features: int, outputs: int) -> tuple[Recording, Recording]:
        """Check the module on two batches that share only their first sample."""
        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.empty(0))
        batches = torch.randn(2, _PROBED, features).to(like.dtype)
        batches[1, 0], recordings, results = batches[0, 0], (Recording(), Recording()), []
        called: dict[nn.Module, None] = {}
        for batch, recording in zip(batches, recordings, strict=True):
            try:
                with (
                    register_module_forward_pre_hook(lambda part, _: called.setdefault(part)),
                    recording.active(),
                    torch.random.fork_rng(devices=[]),
                ):
                    results.append(self.module(batch))
            except Exception as error:
                raise QlegoError(
                    f"On {_PROBED} samples of {features} features, the model of the head "
                    f"{self.name} raised {type(error).__name__}: {error}"
                ) from error
        for kind in map(type, called):
            if kind.__module__.startswith(("pennylane.", "qiskit_machine_learning.")):
                raise QlegoError(
                    f"The head {self.name} holds a {kind.__module__}.{kind.__name__}, which qlego "
                    f"can't give noise or controls. {_USE_OURS}"
                )
        # torch overlooks layers that are kept in a plain list or dict, and would never train them.
        known = set(self.module.parameters())
        self.overlooked = nn.ParameterList(
            p for part in called for p in part.parameters(recurse=False) if p not in known
        )
        first, recorded = results[0], recordings[0]
        found = tuple(first.shape) if isinstance(first, Tensor) else f"a {type(first).__name__}"
        if found not in ((_PROBED, outputs), (_PROBED,) if outputs == 1 else None):
            raise QlegoError(
                f"For {_PROBED} samples the model of the head {self.name} must give a tensor of "
                f"shape {(_PROBED, outputs)}, with a column for each class or target, not {found}."
            )
        if not torch.allclose(first[0], results[1][0], atol=1e-5, equal_nan=True):
            raise QlegoError(
                f"The model of the head {self.name} gives a sample outputs that depend on the rest "
                "of its batch. Samples lie along the first axis: an LSTM needs batch_first=True."
            )
        if len(recorded.requests) > sum(len(call.requests) for call in recorded.calls):
            raise QlegoError(f"The head {self.name} runs a circuit outside any layer. {_USE_OURS}")
        if not all(call.requests for call in recorded.calls):
            raise QlegoError(f"A jit function of the head {self.name} runs on its own device.")
        if any(request.compiled.circuit.counts_shots for request in recorded.requests):
            raise QlegoError(
                f"The head {self.name} measures counts or samples, which have no gradient. "
                "Measure probabilities or expectations."
            )
        # A model that ends in a softmax gives probabilities, whose logarithms are logits.
        sums = torch.cat(results).reshape(2 * _PROBED, -1).sum(dim=1)
        self._takes_log = outputs > 1 and bool(((sums - 1).abs() < 1e-4).all() & (first >= 0).all())
        return recordings


def _built(head: ModuleHead, features: int, outputs: int) -> nn.Module:
    """A new module, drawn from torch's generator, by which NumPy's is seeded meanwhile."""
    state = np.random.get_state()
    np.random.seed(int(torch.randint(2**31, ())))
    try:
        first, second = head.build(features, outputs), head.build(features, outputs)
    except Exception as error:
        raise QlegoError(
            f"The head {head.block_name} is called as build({features}, {outputs}), with the "
            f"numbers of features and outputs, and raised {type(error).__name__}: {error}"
        ) from error
    finally:
        np.random.set_state(state)
    if not isinstance(first, nn.Module):
        raise QlegoError(
            f"The head {head.block_name} must return a torch.nn.Module, not {first!r}."
        )
    if {p for p in first.parameters() if p.requires_grad} & set(second.parameters()):
        raise QlegoError(
            f"The head {head.block_name} returns the same weights every time, so one fit would "
            "start from what another learnt. Make the layers inside the function."
        )
    return first


@dataclass(eq=False)
class _Rerouting(Redirection):
    """Runs each circuit with the executor's settings, under its cap and journal."""

    executor: Executor | None
    entangled: bool = True
    _known: WeakKeyDictionary[CompiledCircuit, Executor] = field(default_factory=WeakKeyDictionary)

    def request(self, compiled: CompiledCircuit, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.executor is None:
            raise QlegoError("The model runs a circuit for some samples, and none for others.")
        if compiled not in self._known:
            circuit, own = _as_run(compiled.circuit, self.entangled), self.executor
            self._known[compiled] = own if circuit == own.circuit else own.with_circuit(circuit)
        return getattr(self._known[compiled], method)(*args, **kwargs)


def _as_run(circuit: Circuit, entangled: bool) -> Circuit:
    return circuit if entangled else circuit.unentangled
