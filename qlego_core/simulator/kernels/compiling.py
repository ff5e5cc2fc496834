"""Compiling the kernels: on first use, as quickly as numba allows, and only once on a machine."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from numba import njit, types
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from qlego_core.simulator.kernels.simd import LANES, views

Kernel = Callable[..., None]

# numba's cache watches only a kernel's own file, and would outlive a change to what it calls.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = f"of_{LANES}_{hashlib.sha256(_SOURCES).hexdigest()[:8]}"


def kernel(function: Kernel, lanes: int = LANES) -> Kernel:
    """An entry point, which runs without the GIL."""
    function.__qualname__ = f"{function.__name__}_{lanes}_{_VERSION}"
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    with suppress(RuntimeError):  # with no folder to write in, each process compiles for itself
        compiled.enable_caching()
    return cast(Kernel, compiled)


@cache
def with_lanes(entry: Any, lanes: int) -> Kernel:
    """The kernel for narrower vectors, where its own `LANES`, `reals` and `complexes` are theirs.

    Helpers follow the types of their rows. To them LANES stays that of a state vector's masks.
    """
    if lanes == LANES:
        return cast(Kernel, entry)
    names = entry.py_func.__globals__ | {"LANES": lanes} | views(lanes)
    return kernel(FunctionType(entry.py_func.__code__, names), lanes)


class _ToBeLinked(JITCodeLibrary):  # type: ignore[misc]
    """A helper's code. numba would optimise and assemble it again at each level of calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is compiled once for each list of plain types."""

    @cache
    def compiled(kinds: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model, flags.no_rewrites = "numpy", False
        library = _ToBeLinked(target.codegen(), function.__name__)
        typing = cpu_target.typing_context
        return compiler.compile_internal(typing, target, library, function, kinds, None, flags, {})

    class _Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            return compiled(tuple(map(types.unliteral, kinds))).signature

    infer_global(function, types.Function(_Typing))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

    return function


class _Notice(event.Listener):  # type: ignore[misc]
    """numba tells of a compilation only where its cache has missed."""

    _told = False

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if function.__qualname__.endswith(_VERSION) and not self._told:
            self._told = True
            logging.getLogger("qlego").info(
                "Compiling the simulator for this processor. It takes some seconds, once."
            )

    def on_end(self, compiled: Any) -> None:
        pass


event.register("numba:compile", _Notice())
