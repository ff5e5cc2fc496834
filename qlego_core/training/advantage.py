"""Saying when a model, whatever it scores, can show no quantum advantage."""

from qlego_core._util.errors import QlegoError
from qlego_core.circuit.noise import Noise
from qlego_core.execution.executor import Executor
from qlego_core.registry.making import make_block
from qlego_core.training.assembly import Assembly


def no_advantage(assembly: Assembly) -> str | None:
    """The sentence for a circuit that is unentangled or that `sim` can run. None for any other."""
    if (executor := assembly.executor) is None:
        return None
    circuit = executor.circuit
    if all(len(gate.qubits) == 1 and not gate.cond for gate in circuit.gates):
        return "The circuit is unentangled, so this result shows no quantum advantage."
    if executor.backend.name != "sim":
        try:
            Executor(circuit, make_block("backend", "sim", {}), noise=Noise(), shots=1).plan(1)
        except QlegoError:
            return None
    return "The circuit is cheap to simulate exactly, so this result shows no quantum advantage."
