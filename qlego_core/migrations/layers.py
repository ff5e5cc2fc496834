"""The pickled state of a `CircuitLayer` or a `QuantumLayer`.

Released layers held their executor whole, with no format number. Format 1 holds its arguments.
"""

from typing import Any

from qlego_core.migrations.released import fields


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    if "format" in state:
        return state
    state = dict(state)
    executor = fields(state.pop("_executor"))
    backend = fields(executor["backend"])
    first = fields(executor["_first"]) if executor.get("_first") else executor
    options = {k: value for k, value in backend["options"].items() if k not in backend["local"]}
    compiled = {
        **{name: executor[name] for name in ("circuit", "noise", "shots", "seed", "gradient")},
        "format": 1,
        "backend": backend["name"] if backend["packaged"] else backend["instance"],
        "options": {f"backend.{name}": value for name, value in options.items()},
        "auto_shots": False,
        "position": (first["_stream"], first["_requests"]),
    }
    return state | {"format": 1, "compiled": compiled}
