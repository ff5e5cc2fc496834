"""What a trace is made of: torch operators that read numbered values.

Every value that a trace computes has an id: its segment in the high 32 bits, and its place there in
the low ones. A segment is flat, and is an argument, the constants, or the result of one step. So
indexing, reshaping and stacking leave no steps behind, only other ids. A segment that depends on an
argument with rows has a leading axis of rows. Each keeps its own type, so integers stay exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from qlego_core._util.errors import QlegoError

Ids = NDArray[np.int64]

SHIFT = 32
PLACE = (1 << SHIFT) - 1

# A stored trace may be a stranger's, so it runs only operators that are known to just compute.
_COMPUTING = frozenset(
    """
    _adaptive_avg_pool2d _fft_r2c _log_softmax _softmax _to_copy addmm addmv all amax amin any
    argmax argmin avg_pool2d bmm cat constant_pad_nd convolution cumprod cumsum dot floor_divide
    gather gelu hardtanh index index_select leaky_relu linalg_cross linalg_vector_norm
    log_sigmoid_forward logsumexp masked_fill max max_pool2d_with_indices mean min mm mv
    native_layer_norm prod softplus sort std sum topk tril triu var
    """.split()  # noqa: SIM905
)


def is_pointwise(operator: Any) -> bool:
    return torch.Tag.pointwise in operator.tags or operator is torch.ops.aten._to_copy.default


def is_allowed(operator: Any) -> bool:
    named = operator.namespace == "aten" and operator.overloadpacket.__name__ in _COMPUTING
    return not operator._schema.is_mutable and (is_pointwise(operator) or named)


@dataclass(frozen=True, eq=False)
class Read:
    """A tensor made of recorded values. Without a `dtype`, it has the trace's floating type."""

    ids: Ids
    dtype: torch.dtype | None = None

    @cached_property
    def segments(self) -> list[int]:
        return [int(segment) for segment in np.unique(self.ids >> SHIFT)]

    @cached_property
    def _plan(self) -> tuple[list[tuple[int, Tensor]], Tensor | None]:
        """The places to take from each segment, and the order to put them in afterwards."""
        flat = self.ids.ravel()
        owners = flat >> SHIFT
        pieces = [(segment, flat[owners == segment] & PLACE) for segment in self.segments]
        order = np.argsort(np.argsort(owners, kind="stable"))
        # The plan outlives the call that first needs it, which may be in inference mode.
        with torch.inference_mode(False), torch._C._DisableFuncTorch():
            moved = torch.from_numpy(order) if (np.diff(order) < 0).any() else None
            return [(segment, torch.from_numpy(places)) for segment, places in pieces], moved

    def places(self, starts: Ids) -> Ids:
        """Where its values are, if the segments lie end to end and begin at `starts`."""
        return np.asarray(starts[self.ids >> SHIFT] + (self.ids & PLACE))

    def take(self, segments: Sequence[Tensor], floating: torch.dtype) -> Tensor:
        """The values, in the shape of the ids after an axis of rows if they have one."""
        (pieces, order), dtype = self._plan, self.dtype or floating
        parts = [segments[owner].index_select(-1, places).to(dtype) for owner, places in pieces]
        if len(parts) == 1:
            values = parts[0]
        else:
            rows = max((part.shape[:-1] for part in parts), key=len, default=())
            parts = [part.expand(*rows, -1) for part in parts]
            values = torch.cat(parts, -1) if parts else torch.empty(0, dtype=dtype)
            values = values if order is None else values.index_select(-1, order)
        return values if self.ids.ndim == 1 else values.reshape(values.shape[:-1] + self.ids.shape)


@dataclass(frozen=True, eq=False)
class Step:
    """An ATen operator, such as `mul.Tensor`. Its arguments hold a `Read` for each tensor."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        if not is_allowed(self.operator):
            raise QlegoError(f"A trace can't hold the torch operator {self.name}.")

    @property
    def operator(self) -> Any:
        packet, _, overload = self.name.partition(".")
        return getattr(getattr(torch.ops.aten, packet), overload)

    @cached_property
    def reads(self) -> list[Read]:
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, Read)]

    @cached_property
    def pointwise(self) -> bool:
        return is_pointwise(self.operator)

    def with_reads(self, reads: Sequence[Read]) -> "Step":
        return Step(self.name, *self._filled(reads))

    def run(self, segments: Sequence[Tensor], floating: torch.dtype) -> Tensor:
        """Its segment: all of its results, flat."""
        taken = [read.take(segments, floating) for read in self.reads]
        axes = tuple(
            0 if values.ndim > read.ids.ndim else None
            for values, read in zip(taken, self.reads, strict=True)
        )
        apply: Callable[..., Tensor] = self.apply
        if 0 in axes and not self.pointwise:
            apply = torch.vmap(apply, axes)
        return apply(*taken)

    def apply(self, *taken: Tensor) -> Tensor:
        args, kwargs = self._filled(taken)
        result = self.operator(*args, **kwargs)
        if isinstance(result, Tensor):
            return result if self.pointwise else result.reshape(-1)
        return torch.cat([part.reshape(-1) for part in result])

    def _filled(self, values: Sequence[object]) -> tuple[list[Any], dict[str, Any]]:
        rest = iter(values)
        if self.pointwise:
            return [next(rest) if isinstance(a, Read) else a for a in self.args], self.kwargs
        filled: tuple[list[Any], dict[str, Any]] = tree_map(
            lambda leaf: next(rest) if isinstance(leaf, Read) else leaf, (self.args, self.kwargs)
        )
        return filled


class Graph(NamedTuple):
    """A trace's parts. It holds where `guards` reads `expected`. `sizes` are the segments'."""

    sizes: list[int]
    constants: NDArray[np.float64]
    steps: list[Step]
    results: list[Any]
    guards: Read
    expected: list[float]


def to_json(part: object) -> object:
    """For `json.dumps`, of what it doesn't know."""
    if isinstance(part, Step):
        return {"step": part.name, "args": part.args, "kwargs": part.kwargs}
    if isinstance(part, Read):
        return {"ids": part.ids.ravel().tolist(), "shape": part.ids.shape, "type": part.dtype}
    if isinstance(part, torch.dtype):
        return {"torch": str(part).removeprefix("torch.")}
    raise TypeError(f"A trace can't store {part!r}.")


def from_json(part: dict[str, Any]) -> object:
    if "step" in part:
        return Step(part["step"], part["args"], part["kwargs"])
    if "ids" in part:
        return Read(np.array(part["ids"], np.int64).reshape(part["shape"]), part["type"])
    if "torch" in part:
        dtypes = {str(d): d for d in vars(torch).values() if isinstance(d, torch.dtype)}
        return dtypes[f"torch.{part['torch']}"]
    return part
