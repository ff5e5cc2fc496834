"""Running a compiled circuit on the arrays of any of PennyLane's interfaces."""

import math
import sys
from typing import Any

from autograd.tracer import getval, isbox

import qlego_core
from qlego_core import CompiledCircuit, Samples
from qlego_pennylane.bridge.autograd_adapter import autograd_call


def call(compiled: CompiledCircuit, per_sample: Any, shared: Any) -> Any:
    """From (..., sample_slots) and (shared_slots,) to (..., columns), in the arrays' own library.

    Samples give (..., shots, qubits). There are derivatives of every order.
    """
    shape, circuit = tuple(per_sample.shape), compiled.circuit
    # A library that the program hasn't imported can't have made the arrays.
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if jax and (isinstance(per_sample, jax.Array) or isinstance(shared, jax.Array)):
        from qlego_pennylane.bridge.jax_adapter import jax_call

        values = jax_call(compiled, per_sample, shared)
    else:
        rows = (
            per_sample if len(shape) == 2 else per_sample.reshape(math.prod(shape[:-1]), shape[-1])
        )
        if torch and isinstance(rows, torch.Tensor):
            values = qlego_core.torch_call(compiled, rows, shared)
        elif (isbox(rows) or isbox(shared)) and not circuit.counts_shots:
            values = autograd_call(compiled, rows, shared)
        else:
            values = compiled.run(getval(rows), getval(shared))
    each = (compiled.shots,) if isinstance(circuit.observables[0], Samples) else ()
    wanted = (*shape[:-1], *each, circuit.columns)
    return values if values.shape == wanted else values.reshape(wanted)
