"""The trainable tensors that a function reads from outside, and the places that hold them."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from types import CellType
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class Captures(TorchFunctionMode):
    """Notes the tensors that a function wasn't given: the trainable leaves, and the `fixed`."""

    def __init__(self, given: Sequence[Any]) -> None:
        super().__init__()
        self.found: list[Tensor] = []
        self.fixed: list[Tensor] = []
        self._seen = {id(each): each for each in given}

    def note(self, values: Any) -> None:
        for value in tree_leaves(values):
            if isinstance(value, Tensor) and id(value) not in self._seen:
                self._seen[id(value)] = value
                if value.is_leaf and (value.requires_grad or isinstance(value, nn.Parameter)):
                    self.found.append(value)
                elif value.is_leaf and value.is_floating_point():
                    self.fixed.append(value)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.note((args, kwargs))
        result = function(*args, **(kwargs or {}))
        self._seen |= {id(each): each for each in tree_leaves(result)}
        return result


class Holders:
    """Every variable, attribute and list entry that holds one of the tensors.

    The function reads a tensor through one of them. When a program puts another there, as a
    restart or `functional_call` does, the trace would go on training the old one. A `fixed`
    tensor changes by becoming trainable.
    """

    def __init__(self, tensors: Sequence[Tensor], fixed: Sequence[Tensor]) -> None:
        wanted, self._fixed = set(map(id, tensors)), fixed
        self._readers: list[tuple[Callable[[], Any], Tensor]] = []
        for holder in gc.get_referrers(*tensors) if tensors else ():
            if type(holder) is CellType:
                read = partial(getattr, holder, "cell_contents")
                self._readers.append((read, read()))
                continue
            entries = holder if isinstance(holder, dict | list) else getattr(holder, "__dict__", {})
            pairs = list(enumerate(entries) if isinstance(entries, list) else entries.items())
            self._readers += [
                (partial(getitem, entries, key), value)
                for key, value in pairs
                if id(value) in wanted
            ]

    def have_changed(self) -> bool:
        try:
            replaced = any(read() is not tensor for read, tensor in self._readers)
        except (LookupError, ValueError):
            return True
        return replaced or any(tensor.requires_grad for tensor in self._fixed)
