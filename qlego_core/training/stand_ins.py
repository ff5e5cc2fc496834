"""Classical layers that stand in for a model's circuits, with as many trained parameters."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from qlego_core._util.errors import QlegoError
from qlego_core.circuit.outputs import Pauli, Probabilities
from qlego_core.execution.redirection import LayerCall, Recording, Redirection


@dataclass
class LayerUse:
    """A layer with one set of weights. `inputs` says which of its arguments hold samples."""

    call: LayerCall
    inputs: set[int] = field(default_factory=set)
    parameters: set[Tensor] = field(default_factory=set)


def layer_uses(module: nn.Module, first: Recording, second: Recording) -> dict[Hashable, LayerUse]:
    """From two calls on different samples. The arguments that stay the same are weights."""
    uses: dict[Hashable, LayerUse] = {}
    for call, other in zip(first.calls, second.calls, strict=False):
        use = uses.setdefault(_key(call.layer, call.arguments), LayerUse(call))
        pairs = zip(_tensors(call.arguments), _tensors(other.arguments), strict=False)
        use.inputs |= {place for place, pair in enumerate(pairs) if not torch.equal(*pair)}
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for use in uses.values():
        layer, arguments = use.call.layer, enumerate(_tensors(use.call.arguments))
        use.parameters |= set(layer.parameters() if isinstance(layer, nn.Module) else ())
        weights = [t.sum() for place, t in arguments if place not in use.inputs and t.requires_grad]
        if weights and trained:
            slopes = torch.autograd.grad(weights, trained, retain_graph=True, allow_unused=True)
            use.parameters |= {p for p, s in zip(trained, slopes, strict=True) if s is not None}
    return uses


def _key(layer: Any, arguments: Any) -> Hashable:
    """A function may be made anew for each call, and may serve several sets of weights."""
    views = (
        t for t in _tensors(arguments) if isinstance(t._base if t._is_view() else t, nn.Parameter)
    )
    own = layer if isinstance(layer, nn.Module) else getattr(layer.func, "__code__", layer)
    return own, *(view.data_ptr() for view in views)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class StandIns(nn.Module):
    """One for each use of a layer. The circuits' own parameters are frozen."""

    def __init__(self, uses: Mapping[Hashable, LayerUse]) -> None:
        super().__init__()
        sharers = Counter(p for use in uses.values() for p in use.parameters if p.requires_grad)
        self._by_key = {
            key: _StandIn(
                use, round(sum(p.numel() / sharers[p] for p in use.parameters & {*sharers}))
            )
            for key, use in uses.items()
        }
        self.layers = nn.ModuleList(self._by_key.values())
        for parameter in sharers:
            parameter.requires_grad_(False)

    def redirection(self) -> Redirection:
        return _Replacing(self._by_key)


@dataclass
class _Replacing(Redirection):
    layers: Mapping[Hashable, nn.Module]

    def call(self, layer: Any, run: Callable[[], Any], arguments: Any) -> Any:
        if (stand_in := self.layers.get(_key(layer, arguments))) is None:
            raise QlegoError("The model's circuits depend on its samples, so none can be replaced.")
        return stand_in(arguments)


class _StandIn(nn.Module):
    """The smallest dense network that has `budget` weights and no bottleneck.

    Exactly `budget` of them are trained, and the rest keep their random start, as the circuit keeps
    its fixed gates. The outputs have the circuit's range: a softmax for probabilities, and tanh for
    Pauli strings.
    """

    def __init__(self, use: LayerUse, budget: int) -> None:
        super().__init__()
        call, self._places = use.call, sorted(use.inputs)
        inputs = [_tensors(call.arguments)[place] for place in self._places]
        results, self._tree = tree_flatten(call.result)
        self._axes = axes = _sample_axes(call, inputs, results)
        self._shapes, self._dtype = [each.shape[axes:] for each in results], results[0].dtype
        width = sum(each.shape[axes:].numel() for each in inputs)
        outputs = sum(shape.numel() for shape in self._shapes)
        hidden = max(min(width, outputs), math.ceil((budget - outputs) / (width + 1 + outputs)))
        sizes = [width, hidden, outputs] if budget > outputs * (width + 1) else [width, outputs]
        # Each matrix has its bias as a last column.
        self._matrices = [torch.Size([n, m + 1]) for m, n in pairwise(sizes)]
        start = torch.cat([torch.randn(s).flatten() / s[1] ** 0.5 for s in self._matrices])
        self.start: Tensor
        self.trained: Tensor
        self.register_buffer("start", start)
        self.register_buffer("trained", torch.randperm(len(start))[:budget])
        self.weights = nn.Parameter(start[self.trained])
        self._measured = [o for r in call.requests[:1] for o in r.compiled.circuit.observables]

    def forward(self, arguments: Any) -> Any:
        inputs = [_tensors(arguments)[place] for place in self._places]
        samples = inputs[0].shape[: self._axes]
        values = torch.cat([each.reshape(*samples, -1) for each in inputs], dim=-1).float()
        flat = self.start.index_put((self.trained,), self.weights)
        parts = torch.split(flat, [shape.numel() for shape in self._matrices])
        for depth, (part, shape) in enumerate(zip(parts, self._matrices, strict=True)):
            matrix = part.view(shape)
            values = linear(values.tanh() if depth else values, matrix[:, :-1], matrix[:, -1])
        if all(isinstance(output, Pauli) for output in self._measured):
            values = values.tanh()
        elif all(isinstance(output, Probabilities) for output in self._measured):
            values = values.softmax(-1) if len(self._measured) == 1 else values.sigmoid()
        pieces = torch.split(values.to(self._dtype), [s.numel() for s in self._shapes], dim=-1)
        results = [p.reshape(samples + s) for p, s in zip(pieces, self._shapes, strict=True)]
        return tree_unflatten(results, self._tree)


def _sample_axes(call: LayerCall, inputs: list[Tensor], results: list[Any]) -> int:
    """How many leading axes of the inputs and the results run over samples."""
    shape, rows = inputs[0].shape if inputs else (), len(call.requests[0].per_sample)
    fitting = [n for n in range(len(shape) + 1) if math.prod(shape[:n]) == rows]
    axes = len(shape) - 1 if isinstance(call.layer, nn.Module) else min(fitting, default=-1)
    alike = (isinstance(t, Tensor) and t.shape[:axes] == shape[:axes] for t in (*inputs, *results))
    if axes < 0 or not (inputs and all(alike)):
        raise QlegoError(
            "A classical layer can stand in only for a circuit whose arguments and results are "
            "tensors with the samples along their first axes."
        )
    return axes
