"""What a quantum function is given while it is traced: tensors that also pass for NumPy arrays.

None of this has to be complete. A trace is compared with a call on the real arguments, and a
function that tells the two apart is just not frozen.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from threading import RLock
from typing import Any

import autoray
import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from qlego_core import QlegoError

_RENAMED = {
    "conjugate": "conj",
    "dot": "matmul",
    "equal": "eq",
    "fabs": "abs",
    "invert": "bitwise_not",
    "max": "amax",
    "min": "amin",
    "power": "pow",
    "radians": "deg2rad",
    "rint": "round",
}
# Those whose torch namesake means the same. `std`, for one, divides by another number.
_FUNCTIONS = (
    *(np.clip, np.concatenate, np.dot, np.hstack, np.linalg.norm, np.mean, np.outer, np.prod),
    *(np.ravel, np.real, np.reshape, np.squeeze, np.stack, np.sum, np.tile, np.where),
    *(np.max, np.min),
)
_MATH = ("acos", "asin", "atan", "atan2", "cos", "exp", "log", "sin", "sqrt", "tan", "tanh")
_DETACHING = (Tensor.detach, torch.detach, Tensor.data.__get__)  # type: ignore[attr-defined]
_patching = RLock()


class _Size(int):
    """NumPy's `size` is a number, and torch's is a method."""

    shape: torch.Size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _in_place(name: str) -> Callable[..., Any]:
    """`angle *= 2` makes a new number, where torch would write into the array that it came from."""

    def operator(self: Tensor, other: Any) -> Any:
        return getattr(Tensor, f"__i{name}__" if self.ndim else f"__{name}__")(self, other)

    return operator


class StandIn(Tensor):
    # Libraries choose how to treat an array by the package of its class.
    __module__ = "torch"

    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "sub", "mul", "truediv"))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        twin = getattr(torch, _RENAMED.get(ufunc.__name__, ufunc.__name__), None)
        if twin is None or method != "__call__" or kwargs:
            result = getattr(ufunc, method)(*tree_map_only(Tensor, np.asarray, args), **kwargs)
            return tree_map_only(np.ndarray, _traced_again, result)
        tensors = [_tensor(arg) for arg in args]
        return twin(*(_promoted(tensors) if ufunc is np.matmul else tensors))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim):
            return function._implementation(*args)
        if function in (np.std, np.var):
            kwargs["correction"] = kwargs.pop("ddof", 0)
        elif function not in _FUNCTIONS:
            # NumPy's own code then moves the elements about, and calls their operators.
            args, kwargs = tree_map_only(StandIn, np.asarray, (args, kwargs))
            return tree_map_only(np.ndarray, _traced_again, function(*args, **kwargs))
        home = torch.linalg if function is np.linalg.norm else torch
        twin = getattr(home, _RENAMED.get(function.__name__, function.__name__))
        if function is np.dot:
            return twin(*_promoted([_tensor(arg) for arg in args]))
        return twin(*tree_map_only(np.ndarray, _tensor, args), **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """An array of objects, each of which is still traced."""
        if dtype not in (None, object):
            return super().__array__(dtype)  # type: ignore[no-untyped-call]
        members = np.empty(self.numel(), object)
        for place, member in enumerate(self.flatten().unbind()):
            members[place] = member
        return members.reshape(self.shape)

    def __hash__(self) -> int:
        """A whole number's is its value, so that it can be looked up. That is a branch on it."""
        return hash(int(self)) if self.ndim == 0 and not self.is_floating_point() else id(self)

    def __bool__(self) -> bool:
        return super().__bool__() if self.dtype is torch.bool else bool(self != 0)

    def __int__(self) -> int:
        return int(self.long()) if self.is_floating_point() else super().__int__()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and (index.step or 1) < 0:
            index = list(range(len(self)))[index]
        return super().__getitem__(index)

    @property
    def size(self) -> _Size:
        size = _Size(self.numel())
        size.shape = self.shape
        return size

    def numpy(self, *, force: bool = False) -> Any:
        return self.detach()

    def item(self) -> Any:
        return self.detach().reshape(()) if self.is_floating_point() else super().item()

    def tolist(self) -> Any:
        return [member.tolist() for member in self] if self.ndim else self.item()

    def astype(self, dtype: Any) -> Tensor:
        if not isinstance(dtype, torch.dtype):
            dtype = torch.from_numpy(np.empty(0, dtype)).dtype
        # A trace is real, and so are these numbers still.
        return self.to(dtype.to_real() if dtype.is_complex else dtype)

    def copy(self) -> Tensor:
        return self.clone()

    def conjugate(self) -> Tensor:
        return self.conj()


@contextmanager
def taking_stand_ins(captured: Mapping[int, Tensor]) -> Iterator[None]:
    """Replace what would read a stand-in's numbers, in math, torch and PennyLane.

    For any other value the replacements do what the originals do, so other threads see no change.
    `captured` gives the stand-ins of tensors that are read from outside, by their ids.
    """
    tensor = qml.numpy.tensor
    with _patching, ExitStack() as stack, _Operations(captured):
        replacement: Any
        for owner, name, replacement in (
            (qml.BasisState, "__init__", _basis_state),
            (tensor, "__array_ufunc__", _array_ufunc),
            (tensor, "__new__", _new_tensor),
            (qml.wires.Wires, "__init__", _wires),
            *((math, name, partial(_by_torch, name)) for name in _MATH),
        ):
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, _before(replacement, getattr(owner, name)))
        for name in "array", "asarray":
            original = autoray.get_lib_fn("torch", name)
            stack.callback(autoray.register_function, "torch", name, original)
            autoray.register_function("torch", name, _before(_as_array, original))
        yield


def _before(replacement: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **kwargs: Any) -> Any:
        if _has_stand_ins((args, kwargs)):
            return replacement(original, *args, **kwargs)
        return original(*args, **kwargs)

    return either


def _basis_state(original: Any, self: Any, state: Any, wires: Any, id: str | None = None) -> None:
    bits = _tensor(state)
    if bits.ndim != 1 or (bits * bits != bits).any():
        raise ValueError("A traced basis state is a vector of 0s and 1s.")
    original(self, np.zeros(len(bits)), wires, id)
    self.data = (bits.long(),)


def _wires(original: Any, self: Any, wires: Any, **kwargs: Any) -> None:
    original(self, _tensor(wires).long().tolist(), **kwargs)


def _by_torch(name: str, original: Any, *numbers: Any) -> Any:
    return getattr(torch, name)(*(_tensor(number).reshape(()) for number in numbers)).detach()


def _array_ufunc(*_: Any, **__: Any) -> Any:
    return NotImplemented


def _new_tensor(original: Any, kind: type, values: Any, **_: Any) -> Tensor:
    return _tensor(values)


def _as_array(original: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
    return original(_tensor(values), *args, **kwargs)


class _Operations(TorchFunctionMode):
    """Puts stand-ins in the place of captured tensors, and minds where gradients stop."""

    def __init__(self, captured: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._captured = captured

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if captured := self._captured:
            args, kwargs = tree_map_only(Tensor, lambda t: captured.get(id(t), t), (args, kwargs))
        # Gradients are off inside a custom `Function` too, whose `backward` no trace can see.
        unseen = function is Tensor.register_hook or not torch.is_grad_enabled()
        if unseen and _has_stand_ins(args):
            raise QlegoError("changes gradients, by a hook, no_grad or a Function of its own")
        if function in _DETACHING and isinstance(args[0], StandIn):
            # A trace sees through views. This operator has the same value, and no derivative.
            return torch.nextafter(args[0], args[0]) if args[0].is_floating_point() else args[0]
        if function is not torch.tensor or len(args) != 1 or not _has_stand_ins(args):
            return function(*args, **kwargs)
        # `torch.tensor` copies the numbers of its tensors, and leaves their gradients behind.
        with self:
            copy = _tensor(args[0]).as_subclass(StandIn).detach()
        return copy.to(kwargs.get("dtype") or copy.dtype)


class _FloatType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, float)

    def __call__(cls, value: Any = 0.0) -> Any:
        return value.double().item() if isinstance(value, StandIn) else float(value)


class _Float(float, metaclass=_FloatType):
    dtype = np.dtype(float)


@contextmanager
def tracing_floats(function: Any) -> Iterator[None]:
    """Let `float(x[0])` stay traced, in the function's module. No `__float__` could do that."""
    names = getattr(function, "__globals__", {})
    with _patching, ExitStack() as stack:
        if "float" not in names:
            names["float"] = _Float
            stack.callback(names.pop, "float")
        yield


def _has_stand_ins(value: Any) -> bool:
    return any(
        isinstance(leaf, StandIn)
        or (isinstance(leaf, np.ndarray) and leaf.dtype == object and _has_stand_ins([*leaf.flat]))
        for leaf in tree_leaves(value)
    )


def _tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    # Through numpy, which keeps a Python float in double precision.
    if (array := np.asarray(value)).dtype != object:
        return torch.tensor(array)
    members = [m if isinstance(m, Tensor) else _tensor(np.asarray(m).tolist()) for m in array.flat]
    return torch.stack(members).reshape(array.shape)


def _traced_again(array: Any) -> Any:
    return _tensor(array) if _has_stand_ins(array) else array


def _promoted(tensors: list[Tensor]) -> list[Tensor]:
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    return [tensor.to(dtype) for tensor in tensors]
