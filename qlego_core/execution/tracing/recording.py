"""Watching a function run, and noting which operator made each element of each tensor.

A tensor that depends on the arguments has a shadow: an id for each element of its storage, or -1
for a constant. A view shares its base's shadow, so views and writes into them need no handling.
A storage computed from complex numbers has none: it may exist, as long as nothing needs it.
Until `merging` renumbers them, each operator call is a segment of its own, here called a block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from qlego_core._util.arrays import Floats
from qlego_core.execution.tracing.steps import SHIFT, Ids, Read, Step, is_allowed, is_pointwise

# Operators that only rearrange values, with the positions of the arguments that hold those.
_MOVES = dict.fromkeys(
    ("cat", "clone", "flip", "gather", "index", "index_select", "repeat", "roll", "stack"), (0,)
) | {"copy_": (0, 1), "fill_": (0, 1), "index_put": (0, 2), "index_put_": (0, 2)}
_PRECISE = (torch.float32, torch.float64)
_PLACEMENT = ("device", "layout", "memory_format", "non_blocking", "pin_memory")
_EXPORTS = ("__array__", "__dlpack__", "__repr__", "numpy", "tolist")
_COPIES = ("as_tensor", "asarray", "new_tensor", "tensor")
_OUTSIDE = "reads a trainable tensor that is none of its arguments"
_COMPLEX = "computes with complex tensors"


@dataclass(frozen=True, eq=False)
class Block:
    """`source` is a step, constant values, or None for an argument."""

    size: int
    source: Step | Floats | None


class Recorder(TorchDispatchMode):
    """`problem` is the first reason why the record is incomplete.

    It is not raised on the spot, since the function might catch it and carry on.
    """

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.blocks: list[Block] = []
        self.guards: list[int] = []
        self.expected: list[float] = []
        self.problem: str | None = None
        self._shadows: dict[int, tuple[Tensor, Ids]] = {}
        self._lost: dict[int, Tensor] = {}
        self._start = torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]
        for argument in arguments:
            self._mark(argument, self._add(argument.numel(), None))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Hiding from torch's compiler would first import it, which takes seconds."""
        return False

    def refuse(self, reason: str) -> None:
        self.problem = self.problem or reason

    def depends(self, value: object) -> bool:
        while isinstance(value, Tensor) and torch._C._functorch.is_batchedtensor(value):
            value = torch._C._functorch.get_unwrapped(value)
        if self._is_lost(value):
            return True
        if not isinstance(value, Tensor) or value.untyped_storage()._cdata not in self._shadows:
            return False
        return bool((self._shadow(value) >= 0).any())

    def read(self, tensor: Tensor) -> Read:
        if tensor.is_complex() or self._is_lost(tensor):
            self.refuse(_COMPLEX)
            tensor = torch.zeros(tensor.shape)
        ids = self._shadow(tensor).copy()
        if (constant := ids < 0).any():
            if self._is_trained_outside(tensor):
                self.refuse(_OUTSIDE)
            values = tensor.detach().double().numpy()[constant]
            ids[constant] = self._add(len(values), values)
        return Read(ids, None if tensor.is_floating_point() else tensor.dtype)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator.is_view or self.problem:
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operator.tags:
            self.refuse("draws random numbers")
        leaves = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if any(map(self._is_trained_outside, leaves)):
            self.refuse(_OUTSIDE)
        shape_only = name.endswith("_like") or name.startswith("new_") or name == "_unsafe_view"
        if shape_only or not any(map(self.depends, leaves)):
            return operator(*args, **kwargs)
        if any(_is_complex(leaf) or self._is_lost(leaf) for leaf in tree_leaves((args, kwargs))):
            result = operator(*args, **kwargs)
            self._lose(tree_leaves(result))
            return result
        # Noted first, since an operator that works in place overwrites the constants that it reads.
        finish = self._note(operator, name, list(args), kwargs)
        result = operator(*args, **kwargs)
        finish(result)
        return result

    def _note(
        self, operator: Any, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> Callable[[Any], None]:
        """Read the arguments, and return what is left to do with the result."""
        if name == "_local_scalar_dense":
            if args[0].is_floating_point():
                self.refuse("turns a tensor into a Python number")
            self.guards.append(self.read(args[0]).ids.item())
            return lambda result: self.expected.append(float(result))
        if (moved := self._moved(operator, name, args, kwargs)) is not None:
            return lambda result: self._mark(result, moved)
        if name.endswith("_") and hasattr(torch.ops.aten, name[:-1]):
            operator = getattr(getattr(torch.ops.aten, name[:-1]), operator._overloadname, operator)
        indices = tree_leaves(args[1]) if name == "index" else []
        masked = any(self.depends(index) and index.dtype == torch.bool for index in indices)
        if masked or not is_allowed(operator):
            return lambda _: self.refuse(f"calls the torch operator {name}")
        step = self._step(operator, args, kwargs)
        return lambda result: self._mark_results(step, tree_leaves(result))

    def _moved(
        self, operator: Any, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> Ids | None:
        """The result's ids, if the operator does no arithmetic."""
        if name == "zero_":
            return np.full(args[0].shape, -1)
        if name == "_to_copy" and (kwargs.get("dtype") or args[0].dtype) in _PRECISE:
            return self.read(args[0]).ids
        holders = _MOVES.get(name, ())
        others = [argument for place, argument in enumerate(args) if place not in holders]
        accumulates = name.startswith("index_put") and any(args[3:])
        rounds = name == "copy_" and args[0].dtype not in _PRECISE
        if not holders or accumulates or rounds or any(map(self.depends, tree_leaves(others))):
            return None
        if name == "fill_":
            return np.broadcast_to(self.read(torch.as_tensor(args[1])).ids, args[0].shape)
        args = list(args)
        for place in holders:
            args[place] = tree_map_only(
                Tensor, lambda tensor: torch.from_numpy(self.read(tensor).ids), args[place]
            )
        ids: Ids = operator(*args, **kwargs).numpy()
        return ids

    def _step(self, operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Step:
        kwargs = {key: value for key, value in kwargs.items() if key not in _PLACEMENT}
        # A number that stands for a tensor becomes one, so that 2 * a and 3 * b can share a step.
        for place, declared in enumerate(operator._schema.arguments[: len(args)]):
            if str(declared.type) == "Tensor" and not isinstance(args[place], Tensor):
                real = torch.float64 if isinstance(args[place], float) else None
                args[place] = torch.tensor(args[place], dtype=real)
        step = Step(operator.__name__, *tree_map_only(Tensor, self.read, (args, kwargs)))
        if not is_pointwise(operator):
            return step
        spread = np.broadcast_arrays(*(read.ids for read in step.reads))
        pairs = zip(spread, step.reads, strict=True)
        return step.with_reads([Read(ids.ravel(), read.dtype) for ids, read in pairs])

    def _mark_results(self, step: Step, results: list[Tensor]) -> None:
        sizes = [result.numel() for result in results]
        pieces = np.split(self._add(sum(sizes), step), np.cumsum(sizes)[:-1])
        for result, ids in zip(results, pieces, strict=True):
            self._mark(result, ids)

    def _is_trained_outside(self, tensor: Tensor) -> bool:
        """Whether it is a leaf, or was computed from one before the function began."""
        base = tensor if tensor._base is None else tensor._base
        if not base.requires_grad or tensor.untyped_storage()._cdata in self._shadows:
            return False
        return base.grad_fn is None or base.grad_fn._sequence_nr() < self._start

    def _is_lost(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage()._cdata in self._lost

    def _lose(self, results: list[Any]) -> None:
        """A Python number among them could steer the function, with no guard on it."""
        if results and all(isinstance(result, Tensor) for result in results):
            self._lost |= {result.untyped_storage()._cdata: result for result in results}
        else:
            self.refuse(_COMPLEX)

    def _add(self, size: int, source: Step | Floats | None) -> Ids:
        self.blocks.append(Block(size, source))
        return np.arange(size) + ((len(self.blocks) - 1) << SHIFT)

    def _mark(self, tensor: Tensor, ids: Ids) -> None:
        if tensor.is_complex():
            self.refuse(_COMPLEX)
            return
        storage = tensor.untyped_storage()
        if storage._cdata not in self._shadows:
            # The tensor is kept, so that no later storage takes its address.
            size = storage.nbytes() // tensor.element_size()
            self._shadows[storage._cdata] = tensor, np.full(size, -1)
        self._shadow(tensor)[...] = ids.reshape(tensor.shape)

    def _shadow(self, tensor: Tensor) -> Ids:
        known = self._shadows.get(tensor.untyped_storage()._cdata)
        if known is None or not tensor.numel():
            return np.full(tensor.shape, -1)
        strides = [8 * stride for stride in tensor.stride()]
        return np.ndarray(tensor.shape, np.int64, known[1], 8 * tensor.storage_offset(), strides)


def _is_complex(value: object) -> bool:
    kind = value.dtype if isinstance(value, Tensor) else value
    return kind.is_complex if isinstance(kind, torch.dtype) else isinstance(kind, complex)


class Exports(TorchFunctionMode):
    """Notices the ways of reading a tensor's numbers that call no operator."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        lists = [a for a in args if isinstance(a, list | tuple)] if name in _COPIES else []
        if any(map(self._recorder.depends, args[:1] if name in _EXPORTS else tree_leaves(lists))):
            self._recorder.refuse("takes a tensor's numbers out of torch")
        return function(*args, **(kwargs or {}))
