"""The head that is a PennyLane template or quantum function."""

from dataclasses import replace

from qlego_core import Circuit
from qlego_pennylane import DEFAULT_TEMPLATE
from qlego_pennylane.vqc import AnglesHead


class Template(AnglesHead):
    """`weights` is flat, in the order of the template's own arrays."""

    def __init__(
        self,
        template: str = DEFAULT_TEMPLATE,
        shape: str | None = None,
        arguments: str | None = None,
    ) -> None:
        super().__init__()
        self.template, self.shape, self.arguments = template, shape, arguments

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        # Imported here, so that a saved run opens without waiting for PennyLane.
        from qlego_pennylane.ansatz import find_ansatz
        from qlego_pennylane.tracing import trace

        ansatz = find_ansatz(
            self.template, self.shape, self.arguments, layers=layers, qubits=encoding.qubits
        )
        circuit = trace(ansatz, encoding)
        self.make_weights(circuit.shared_slots)
        return circuit

    def rebuild(self, encoding: Circuit, layers: int, saved: Circuit) -> Circuit:
        """From the saved gates alone: the options may be a stranger's, and name any code."""
        self.make_weights(saved.shared_slots)
        return replace(saved, gates=(*encoding.gates, *saved.gates[len(encoding.gates) :]))
