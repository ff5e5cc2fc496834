"""The rules for encoders and heads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import state_digest
from qlego_core.blocks.encoders import Dense, TensorProduct
from qlego_core.circuit import Circuit, Pauli
from qlego_core.conformance.options import option_rules
from qlego_core.conformance.subject import (
    ROUNDING,
    Rule,
    Subject,
    generators_untouched,
    require,
    require_close,
)
from qlego_core.execution.compiled import CompiledCircuit
from qlego_core.protocols.feature import BlockState
from qlego_core.protocols.trained import ClassicalHead, Encoder
from qlego_core.training.model import seeded_torch, set_weights, weights_of

_QUBITS, _LAYERS, _CLASSES = 4, 2, 3
_STEP = 1e-6
_FRONT = "the_layer_before_its_encoder"


@dataclass(frozen=True, eq=False)
class Built:
    """A built block. A quantum head has an `encoder` to feed it, and a classical one no circuit."""

    module: nn.Module
    width: int
    circuit: Circuit | None = None
    encoder: Encoder | None = None

    def features(self, batch: int = 5) -> Tensor:
        return torch.randn(batch, self.width, generator=torch.Generator().manual_seed(0))

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """What it gives for each sample, and what it gives for all of them."""
        if self.encoder is None:
            return self.module(features), features.new_zeros(0)
        features = getattr(self.module, _FRONT, nn.Identity())(features)
        per_sample, shared = self.module(features, self.encoder(features))
        return per_sample, shared

    def flat(self, features: Tensor | None = None) -> Tensor:
        outputs = self(self.features() if features is None else features)
        return torch.cat([output.flatten() for output in outputs])

    def result(self) -> Floats:
        """Logits, a head's expectations, or each Bloch vector of an encoder's state."""
        per_sample, shared = (output.detach().double() for output in self(self.features()))
        if (circuit := self.circuit) is None:
            return per_sample.numpy()
        if self.encoder is None:
            axes = (Pauli(letter, (q,)) for letter in "XYZ" for q in range(circuit.qubits))
            circuit = replace(circuit, observables=tuple(axes))
        return CompiledCircuit(circuit, seed=0).run(per_sample.numpy(), shared.numpy())

    def digest(self) -> str:
        arrays = weights_of(self.module) | {"": self.flat().detach().numpy()}
        return state_digest(BlockState(arrays, {"circuit": repr(self.circuit)}))


class TrainedSubject(Subject):
    def rules(self) -> list[Rule]:
        return [
            fills_the_shapes_that_it_promises,
            gives_the_same_output_alone_or_in_a_batch,
            gives_one_result_for_one_seed,
            comes_back_from_its_saved_weights,
            has_gradients_that_match_finite_differences,
            responds_to_its_features_and_weights,
            *option_rules(self),
        ]

    def behaviour(self) -> Iterator[str]:
        built = self.build()
        yield built.digest()
        with seeded_torch(1):
            built.module.train()  # Where dropout, say, shows.
            yield built.digest()

    def build(
        self, qubits: int = _QUBITS, encoder: Encoder | None = None, saved: Circuit | None = None
    ) -> Built:
        """The block in eval mode, built as a run builds it."""
        encoder = encoder or TensorProduct()
        width, encoding = encoder.width(qubits), encoder.build(qubits)
        with seeded_torch(1):
            block = self.make().instance
            if isinstance(block, Encoder):
                built = Built(block, block.width(qubits), block.build(qubits))
            elif isinstance(block, ClassicalHead):
                block.build(width, _CLASSES, 3 * qubits * _LAYERS)
                built = Built(block, width)
            elif saved is None:
                built = Built(block, width, block.build(encoding, _LAYERS), encoder)
            else:
                built = Built(block, width, block.rebuild(encoding, _LAYERS, saved), encoder)
            if built.encoder and (front := block.layer_before_encoder(width)) is not None:
                block.add_module(_FRONT, front)
                built = replace(built, width=front.in_features)
        block.eval()
        return built


def fills_the_shapes_that_it_promises(subject: TrainedSubject) -> None:
    widths = {_QUBITS: subject.build()}
    with suppress(QlegoError):  # It may refuse an odd width, or two features a qubit.
        widths[3] = subject.build(3, Dense())
    for qubits, built in widths.items():
        circuit = built.circuit
        require(
            circuit is None or circuit.qubits == qubits,
            f"Asked for {qubits} qubits, it built a circuit of another width.",
        )
        each, shared = (circuit.sample_slots, circuit.shared_slots) if circuit else (_CLASSES, 0)
        for batch in (1, qubits, 7):
            found = [tuple(output.shape) for output in built(built.features(batch))]
            require(
                found == [(batch, each), (shared,)],
                f"For {batch} samples of width {built.width} it filled {found[0]} per-sample and "
                f"{found[1]} shared values, where {(batch, each)} and {(shared,)} are needed.",
            )
        require(built.flat(0 * built.features()).isfinite().all(), "Zeros gave NaN or infinity.")


def gives_the_same_output_alone_or_in_a_batch(subject: TrainedSubject) -> None:
    built = subject.build()
    with torch.no_grad():
        together, shared = built(built.features())
        for rows in ([0], [4, 0]):
            alone, shared_alone = built(built.features()[rows])
            what = f"The samples {rows}, without the rest of their batch"
            require_close(alone, together[rows], what)
            require_close(shared_alone.detach(), shared.detach(), "The shared slots", 0)


def gives_one_result_for_one_seed(subject: TrainedSubject) -> None:
    subject.build()  # An SDK may draw from a global generator as it is imported.
    with generators_untouched():
        digests = {subject.build().digest() for _ in range(2)}
    require(len(digests) == 1, "Two builds with one seed differ. Use only the seed that it gets.")


def comes_back_from_its_saved_weights(subject: TrainedSubject) -> None:
    built = subject.build()
    for parameter in built.module.parameters():
        _nudge(parameter, 0.3)
    # A run is loaded with its own seed, and so builds any random circuit again.
    loaded = subject.build(saved=built.circuit)
    require(loaded.circuit == built.circuit, "`rebuild` gave another circuit than `build`.")
    set_weights(loaded.module, weights_of(built.module))
    require(loaded.digest() == built.digest(), "With its weights loaded, it gives other values.")


def has_gradients_that_match_finite_differences(subject: TrainedSubject) -> None:
    built = subject.build()
    built.module.double()
    features = built.features().double().requires_grad_()
    cotangent = _direction(built.flat(features))
    for name, tensor in {"the features": features, **_trained(built)}.items():
        slope = (_gradient(built.flat(features) @ cotangent, tensor) * _direction(tensor)).sum()
        ends = []
        for step in (_STEP, -2 * _STEP):
            _nudge(tensor, step)
            ends.append((built.flat(features) @ cotangent).item())
        expected = (ends[0] - ends[1]) / (2 * _STEP)
        require_close(slope, expected, f"The slope along {name}", 1e-6 + ROUNDING * abs(expected))


def responds_to_its_features_and_weights(subject: TrainedSubject) -> None:
    built = subject.build()
    trained = _trained(built)
    require(trained or subject.kind == "encoder", "It has no parameter to train.")
    for parameter in trained.values():
        _nudge(parameter, 0.3)  # Away from a start at zero, where a weight may hide another.
    before = built.result()
    require(np.ptp(before, axis=0).max() > 1e-6, "Every sample gives the same result.")
    for name, parameter in trained.items():
        output = built.flat()
        require(_gradient(output @ _direction(output), parameter).any(), f"{name} has no gradient.")
    for parameter in trained.values():
        _nudge(parameter, 0.3)
    moved = np.abs(built.result() - before).max() > 1e-6
    require(moved or not trained, "Its weights change nothing that is measured.")


def _trained(built: Built) -> dict[str, Tensor]:
    return {name: p for name, p in built.module.named_parameters() if p.requires_grad}


def _direction(like: Tensor) -> Tensor:
    return torch.randn(like.shape, dtype=like.dtype, generator=torch.Generator().manual_seed(2))


def _nudge(tensor: Tensor, step: float) -> None:
    with torch.no_grad():
        tensor += step * _direction(tensor)


def _gradient(output: Tensor, tensor: Tensor) -> Tensor:
    if not output.requires_grad:
        return torch.zeros_like(tensor)
    return torch.autograd.grad(output, tensor, materialize_grads=True)[0]
