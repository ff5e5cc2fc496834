"""A tensor on which numpy's functions call torch's, so that `np.arcsin(inputs)` can be traced."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_RENAMED = {
    "dot": "matmul",
    "equal": "eq",
    "invert": "bitwise_not",
    "power": "pow",
    "rint": "round",
}
# Those whose torch namesake means the same. `std`, for one, divides by another number.
_FUNCTIONS = (
    *(np.clip, np.concatenate, np.dot, np.hstack, np.linalg.norm, np.mean, np.outer),
    *(np.prod, np.ravel, np.reshape, np.stack, np.sum, np.tile, np.where),
)


class NumpyTensor(Tensor):
    # Libraries choose how to treat an array by the package of its class.
    __module__ = "torch"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        twin = getattr(torch, _RENAMED.get(ufunc.__name__, ufunc.__name__), None)
        if twin is None or method != "__call__" or kwargs:
            return getattr(ufunc, method)(*tree_map_only(Tensor, _array, args), **kwargs)
        return twin(*map(_tensor, args))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _FUNCTIONS:
            return function._implementation(*args, **kwargs)
        home = torch.linalg if function is np.linalg.norm else torch
        twin = getattr(home, _RENAMED.get(function.__name__, function.__name__))
        return twin(*tree_map_only(np.ndarray, self.new_tensor, args), **kwargs)


def _tensor(value: Any) -> Tensor:
    # Through numpy, which keeps a Python float in double precision.
    return value if isinstance(value, Tensor) else torch.tensor(np.asarray(value))


def _array(tensor: Tensor) -> Any:
    return tensor.detach().numpy()
