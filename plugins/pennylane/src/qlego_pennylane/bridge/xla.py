"""Calling a NumPy function from a program that XLA compiled for the CPU.

`jax.pure_callback` costs about a millisecond a call, and takes the whole jitted function off JAX's
fast dispatch. This registers one handler with XLA's foreign function interface instead. The
structures below are the leading fields of those in jaxlib's `xla/ffi/api/c_api.h`.
"""

import atexit
import ctypes
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

_TARGET = "qlego_numpy_function"
API_VERSION = 0, 1
METADATA_EXTENSION, _UNKNOWN_ERROR = 1, 2


def _structure(**fields: Any) -> Any:
    members = [("struct_size", c_size_t), *fields.items()]
    return type("Structure", (ctypes.Structure,), {"_fields_": members})


_Version = _structure(extension=c_void_p, major=c_int, minor=c_int)
_Metadata = _structure(version=_Version, traits=c_uint32)
_Extension = _structure(type=c_int, next=c_void_p, metadata=POINTER(_Metadata))
_Error = _structure(extension=c_void_p, message=c_char_p, code=c_int)
_MakeError = ctypes.CFUNCTYPE(c_void_p, POINTER(_Error))
_Api = _structure(extension=c_void_p, version=_Version, internal=c_void_p, make_error=_MakeError)
_Buffer = _structure(extension=c_void_p, dtype=c_int, data=c_void_p)
_Buffers = _structure(
    extension=c_void_p, size=c_int64, types=c_void_p, buffers=POINTER(POINTER(_Buffer))
)
_Frame = _structure(
    extension=POINTER(_Extension),
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
)

# Never emptied, since a program may still be running after JAX has dropped it.
_calls: list[Callable[[Any], None]] = []
_indices: dict[Hashable, int] = {}
_thread = threading.local()


def lowering(
    context: Any, operands: Sequence[Any], function: Callable[..., Any], *, random: bool
) -> Any:
    """A primitive's lowering to a call of `function`, which must be hashable and give one array.

    XLA merges equal calls, unless they are `random`.
    """
    key = function, *context.avals_in, *context.avals_out
    if key not in _indices:
        _calls.append(_on_buffers(function, context.avals_in, *context.avals_out))
        _indices[key] = len(_calls) - 1
    # The function's index is the first operand. As an attribute it can abort XLA's compiler, which
    # reads the attributes of a program's last step as JSON.
    index = mlir.ir_constant(np.int32(_indices[key]))
    context = context.replace(avals_in=[jax.core.ShapedArray((), np.int32), *context.avals_in])
    return jax.ffi.ffi_lowering(_TARGET, has_side_effect=random)(context, index, *operands)


def _on_buffers(
    function: Callable[..., Any], arguments: Sequence[Any], result: Any
) -> Callable[[Any], None]:
    views, result_view = [_viewer(each) for each in arguments], _viewer(result)

    def call(frame: Any) -> None:
        buffers = frame.arguments.buffers
        # Copies, since XLA reuses the memory, and a backend may keep what it is given.
        arrays = [view(buffers[place][0].data).copy() for place, view in enumerate(views, 1)]
        result_view(frame.results.buffers[0][0].data)[...] = function(*arrays)

    return call


def _viewer(aval: Any) -> Callable[[int | None], Any]:
    shape, dtype = aval.shape, aval.dtype
    memory = ctypes.c_char * (math.prod(shape) * dtype.itemsize)
    return lambda address: np.ndarray(shape, dtype, memory.from_address(address or 1))


@ctypes.CFUNCTYPE(c_void_p, c_void_p)  # type: ignore[untyped-decorator]
def _handler(address: int) -> Any:
    frame = _Frame.from_address(address)
    if frame.extension and frame.extension[0].type == METADATA_EXTENSION:
        metadata = frame.extension[0].metadata[0]
        (metadata.version.major, metadata.version.minor), metadata.traits = API_VERSION, 0
        return None
    if not vars(_thread):
        # Never released, or every call from one of XLA's threads would make a new thread state.
        _thread.lock_state = ctypes.pythonapi.PyGILState_Ensure()
    try:
        _calls[c_int32.from_address(frame.arguments.buffers[0][0].data).value](frame)
    except BaseException as error:  # whatever escaped would leave the result unwritten, in silence
        message = f"{type(error).__name__}: {error}".encode()
        return frame.api[0].make_error(_Error(ctypes.sizeof(_Error), None, message, _UNKNOWN_ERROR))
    return None


jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_handler), platform="cpu")


@atexit.register
def _finish() -> None:
    """JAX runs programs in the background, and one that calls Python as it shuts down would hang.

    They run in order, so waiting for one more is enough, if it is too large to be run inline.
    """
    if _calls:
        ones = jax.device_put(np.ones((64, 64), np.float32), jax.devices("cpu")[0])
        (ones @ ones).block_until_ready()
