"""The pickled state of a `CircuitLayer` or a `QuantumLayer`.

Released layers held their executor whole, with no format number. Format 1 holds its arguments.
"""

from typing import Any


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    if "format" in state:
        return state
    state = dict(state)
    executor = state.pop("_executor")
    backend, first = executor.backend, getattr(executor, "_first", None) or executor
    compiled = {name: getattr(executor, name) for name in ("circuit", "noise", "shots", "seed")}
    compiled |= {
        "format": 1,
        "backend": backend.name if backend.packaged else backend.instance,
        "options": {f"backend.{key}": value for key, value in backend.stored_options.items()},
        "gradient": executor.gradient,
        "auto_shots": False,
        "position": (first._stream, first._requests),
    }
    return state | {"format": 1, "compiled": compiled}
