"""A run's encoder and head at other widths, where `diagnose` looks for a barren plateau.

Opening a run executes none of the user's code. So a head that is traced from a function is traced
at these widths too while the function is at hand, and kept in a file beside the run's own.
"""

from pathlib import Path

from pydantic import TypeAdapter

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import QUIET
from qlego_core._util.tensorfile import BlockState, read_state, write_state
from qlego_core.circuit import Circuit
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.model import set_weights, weights_of
from qlego_core.training.untrusted import imports_by_name, stored_settings

WIDTHS = (4, 8, 12, 16)

_FILE = "widths.safetensors"
_CIRCUIT = TypeAdapter(Circuit)


def keep_widths(assembly: Assembly, folder: Path) -> None:
    """Write the file, if the head is built by the user's code, and that can still be called."""
    takes_function = any(key.startswith("head.") for key in assembly.objects)
    if not ((takes_function or imports_by_name(assembly.head)) and _builds_again(assembly)):
        return
    arrays, circuits = dict[str, Array](), {}
    for qubits in set(WIDTHS) - {assembly.spec.qubits}:
        if (other := _at(assembly, qubits)) and other.executor:
            arrays |= {f"{qubits}/{name}": w for name, w in weights_of(other.model).items()}
            circuits[str(qubits)] = _CIRCUIT.dump_python(other.executor.circuit, mode="json")
    write_state(folder / _FILE, BlockState(arrays, circuits))


@stored_settings()
def at_widths(assembly: Assembly, folder: Path | None = None) -> list[Assembly]:
    """The model without noise, at its own width and each other that builds and fits in memory."""
    assert assembly.executor is not None
    own, built = assembly.spec.qubits, []
    saved = {own: (assembly.executor.circuit, weights_of(assembly.model))}
    if folder and (folder / _FILE).exists():
        state = read_state(folder / _FILE)
        for qubits in (qubits for qubits in WIDTHS if str(qubits) in state.meta):
            names = (name for name in state.arrays if name.startswith(f"{qubits}/"))
            weights = {name.partition("/")[2]: state.arrays[name] for name in names}
            saved[qubits] = _CIRCUIT.validate_python(state.meta[str(qubits)]), weights
    for qubits, (circuit, weights) in saved.items():
        if other := _at(assembly, qubits, circuit):
            set_weights(other.model, weights)  # They hold the arithmetic of its angles too.
            built.append(other)
    if len(saved) == 1 and _builds_again(assembly):
        built += filter(None, (_at(assembly, qubits) for qubits in WIDTHS if qubits != own))
    return sorted(built, key=lambda other: other.spec.qubits)


def _builds_again(assembly: Assembly) -> bool:
    """False for a loaded model whose function is gone, or may not be imported."""
    again = _at(assembly, assembly.spec.qubits) if assembly.head.packaged else None
    first, second = (each and each.executor and each.executor.circuit for each in (assembly, again))
    return first is not None and first == second


def _at(assembly: Assembly, qubits: int, saved: Circuit | None = None) -> Assembly | None:
    """The untrained model on `sim`, or None if it can't be built at that width."""
    spec, exact = assembly.spec, dict.fromkeys(["noise", "shots", "gradient"])
    own = {"backend": "sim", "auto_shots": False, "options": spec.options_of("encoder", "head")}
    spec = spec.with_settings(exact | own)
    if qubits != spec.qubits:
        # The readout plays no part here, and a linear one fits any width.
        spec = spec.with_settings({"qubits": qubits, "head.readout": "linear"})
    objects = {k: v for k, v in assembly.objects.items() if k.startswith(("encoder", "head"))}
    try:
        return assemble(spec, assembly.objective, objects, saved=saved, progress=QUIET)
    except QlegoError:
        return None
