"""The kernel head: a weighted mean of a few kernel machines over the encoder's states."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.blocks.kernel.measures import (
    PROFILES,
    Fidelity,
    Projected,
    all_zeros,
    overlap_circuit,
)
from qlego_core.blocks.kernel.selection import Choices, Fitter, Machine
from qlego_core.blocks.kernel.views import View
from qlego_core.blocks.layers import phase_layer
from qlego_core.circuit import Circuit, Pauli
from qlego_core.protocols.solved import Problem, SolvedHead
from qlego_core.protocols.trained import Encoder
from qlego_core.protocols.tunable import Settings, Space

_MOST_QUBITS = 128
_LANDMARKS, _LEAST_LANDMARKS = 2000, 200
_MOST_ENTRIES = 120_000_000  # of the low-rank form: 480 MB
_SEARCHED = 600
# A measured fidelity takes a circuit for each pair of samples.
_MEASURED_LANDMARKS = 100
_MEMBERS = 8
_TOLERANCE = 0.1  # A member whose loss is higher by this share has 1/e of the weight.
_KEPT = 1.4  # Past so many times the best loss, its weight is not worth its cost.
_OF_A_VIEW = ("knots", "levels", "matrix", "anchors")
_OF_A_MEMBER = ("view", "profile", "length", "coefficients")


class QuantumKernel(SolvedHead):
    """Each layer is the encoding, then CZs. Members that share a view share its circuits."""

    def __init__(
        self,
        kernel: str = "projected",
        align: int = 0,
        landmarks: int | None = None,
        members: int | None = None,
        entangler: str = "none",
        **choices: Any,
    ) -> None:
        super().__init__()
        self.projected = kernel == "projected"
        self.choices = Choices(projected=self.projected, **choices)
        if not self.projected and (shaping := [n for n in ("width", "profile") if choices.get(n)]):
            raise QlegoError(
                f"{setting(f'head.{shaping[0]}')} shapes only the projected kernel. The fidelity "
                f"kernel's width follows from {setting('head.bandwidth')}."
            )
        self.align, self.landmarks, self.members = align, landmarks, members
        self.entangler, self._description = entangler, f"a {kernel} quantum kernel"

    @classmethod
    def default_settings(
        cls, columns: int | None, outputs: int, samples: int, task: str
    ) -> Settings:
        qubits = min(_MOST_QUBITS, columns or max(32, 2 * outputs))
        return {"encoder": "angle", "qubits": qubits}

    @classmethod
    def search_space(cls, qubits: int) -> Space:
        """Only what `solve` doesn't choose for itself."""
        return {
            "layers": (1, 2),
            "qubits": (max(1, qubits // 2), qubits),
            "head.kernel": ("projected", "fidelity"),
            "head.align": (0, 30),
            "head.entangler": ("none", "chain"),
            "encoder.scale": (),
        }

    def build(self, encoder: Encoder, qubits: int, layers: int) -> Circuit:
        self.encoder, encoding = encoder, encoder.build(qubits)
        for name in (*_OF_A_VIEW, *_OF_A_MEMBER):
            self.register_buffer(name, torch.empty(0))
        layer = (*encoding.gates, *phase_layer(qubits, self.entangler))
        preparation = replace(encoding, gates=layers * layer)
        if not self.projected:
            return overlap_circuit(preparation)
        axes = (Pauli(letter, (qubit,)) for letter in "XYZ" for qubit in range(qubits))
        return replace(preparation, observables=tuple(axes))

    def circuits(self, samples: int, exact: bool) -> tuple[int, int]:
        landmarks, members = self._sizes(samples, exact)
        if self.projected:
            return members * samples, members
        pairs = samples * landmarks - landmarks * (landmarks - 1) // 2
        return members * pairs, members * landmarks

    def solve(self, problem: Problem) -> Tensor:
        samples = len(problem.features)
        landmarks, members = self._sizes(samples, problem.exact)
        searched = _SEARCHED if self.projected or problem.exact else 2 * _MEASURED_LANDMARKS
        order, trial = _drawn(problem, searched)
        trial = replace(trial, run=problem.rehearse)
        fitter = Fitter(trial, self.circuit, self.encoder, self.choices, landmarks)
        found = fitter.search()
        if self.align:
            found = fitter.aligned(found[0], self.align)
        machines = [m for m in found[:members] if m.fit.loss <= _KEPT * found[0].fit.loss]
        if samples > searched or not problem.exact:
            finalists = [machine.variant for machine in machines]
            if samples > searched:
                finalists += fitter.narrower(finalists[0])
            whole = _rows(problem, order)
            fitter = Fitter(whole, self.circuit, self.encoder, self.choices, landmarks)
            fitter.ridges = {machine.variant: machine.fit.ridge for machine in machines}
            machines = fitter.ranked(finalists)[:members]
        losses = torch.tensor([machine.fit.loss for machine in machines], dtype=torch.float64)
        shares = torch.softmax(-(losses + 1e-12).log() / _TOLERANCE, dim=0)
        self._keep(machines, shares)
        self._description = _described(machines, samples, self.align)
        left_out = torch.stack([machine.fit.left_out for machine in machines], dim=-1) @ shares
        return left_out[order.argsort()]

    def forward(self, features: Tensor) -> Tensor:
        angles = torch.stack([self.encoder(view(features)) for view in self._views()], dim=1)
        if self.projected:
            return angles.flatten(0, 1)
        anchors = self.get_buffer("anchors").expand(len(angles), -1, -1, -1)
        pairs = (angles[:, :, None].expand_as(anchors), anchors)
        return torch.cat(pairs, dim=-1).flatten(0, 2)

    def read(self, measured: Tensor) -> Tensor:
        anchors, views = self.get_buffer("anchors"), self.get_buffer("view").tolist()
        if not self.projected:
            overlaps = all_zeros(self.circuit, measured).view(-1, *anchors.shape[:2])
            return self._combined(overlaps[:, view] for view in views)
        points = measured.view(-1, len(anchors), anchors.shape[2])
        shapes = (self.get_buffer(name).tolist() for name in ("profile", "length"))
        return self._combined(
            Projected(PROFILES[profile], length)(points[:, view], anchors[view])
            for view, profile, length in zip(views, *shapes, strict=True)
        )

    def shortcut(self, features: Tensor) -> Tensor | None:
        if self.projected:
            return None
        kernel, views = Fidelity(self.circuit, None), self._views()
        return self._combined(
            kernel(self.encoder(views[view](features)), self.get_buffer("anchors")[view])
            for view in self.get_buffer("view").tolist()
        )

    def parameter_count(self) -> int:
        return self.get_buffer("coefficients").numel()

    def description(self) -> str:
        return self._description

    def _sizes(self, samples: int, exact: bool) -> tuple[int, int]:
        """The landmarks and the members. Where circuits or memory cost, there are few."""
        fitting = min(_LANDMARKS, max(_LEAST_LANDMARKS, _MOST_ENTRIES // samples))
        default = fitting if self.projected or exact else _MEASURED_LANDMARKS
        landmarks = min(samples, self.landmarks or default)
        cheap = exact and self.projected and landmarks == samples
        return landmarks, self.members or (_MEMBERS if cheap else 1)

    def _keep(self, machines: Sequence[Machine], shares: Tensor) -> None:
        distinct = list({machine.view: machine for machine in machines}.values())
        views = [machine.view for machine in distinct]
        shapes = [m.kernel for m in machines if isinstance(m.kernel, Projected)]
        coefficients = torch.stack([machine.fit.coefficients for machine in machines])
        buffers = {n: torch.stack([getattr(view, n) for view in views]) for n in _OF_A_VIEW[:3]}
        buffers |= {
            "anchors": torch.stack([machine.anchors for machine in distinct]),
            "view": torch.tensor([views.index(machine.view) for machine in machines]),
            "profile": torch.tensor([PROFILES.index(s.profile) for s in shapes], dtype=torch.int64),
            "length": shares.new_tensor([shape.length for shape in shapes]),
            "coefficients": coefficients * shares[:, None, None],
        }
        for name, tensor in buffers.items():
            setattr(self, name, tensor)

    def _views(self) -> list[View]:
        return [View(*parts) for parts in zip(*map(self.get_buffer, _OF_A_VIEW[:3]), strict=True)]

    def _combined(self, similarities: Iterator[Tensor]) -> Tensor:
        members = zip(similarities, self.get_buffer("coefficients"), strict=True)
        return torch.stack([(kernel + 1) @ weights for kernel, weights in members]).sum(dim=0)


def _drawn(problem: Problem, count: int) -> tuple[Tensor, Problem]:
    """A random order that favours heavy samples, such as a rare class's, and its first `count`.

    This is priority sampling (Duffield, Lund and Thorup, 2007), whose weights are unbiased.
    """
    generator = torch.Generator().manual_seed(problem.seed)
    priorities = problem.weights / (1 - torch.rand(len(problem.weights), generator=generator))
    order = priorities.argsort(descending=True, stable=True)
    first = _rows(problem, order[:count])
    if len(order) <= count:
        return order, first
    weights, held_out = first.weights.clamp_min(priorities[order[count]]), first.held_out
    if held_out.all() or not held_out.any():
        held_out = torch.arange(count) % 5 == 0
    return order, replace(first, weights=weights / weights.mean(), held_out=held_out)


def _rows(problem: Problem, rows: Tensor) -> Problem:
    names = ("features", "targets", "weights", "held_out")
    return replace(problem, **{name: getattr(problem, name)[rows] for name in names})


def _described(machines: Sequence[Machine], samples: int, align: int) -> str:
    best = machines[0]
    variant, landmarks = best.variant, len(best.anchors)
    projected = isinstance(best.kernel, Projected)
    facts = {
        f"bandwidth {variant.bandwidth:.3g}": True,
        f"{variant.profile} profile of width {variant.width:.3g}": projected,
        f"regularisation {best.fit.ridge:g}": True,
        "features warped to normal": variant.warp,
        f"whitening {variant.whiten:g}": variant.whiten,
        f"{align} steps of alignment": align,
        f"{landmarks:,} landmarks": landmarks < samples,
    }
    kind = "projected" if projected else "fidelity"
    told = ", ".join(fact for fact, holds in facts.items() if holds)
    if len(machines) == 1:
        return f"a {kind} quantum kernel ({told})"
    return f"a weighted mean of {len(machines)} {kind} quantum kernels (the best: {told})"
