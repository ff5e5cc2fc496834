"""The head that is a PennyLane template or quantum function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qlego_core import Circuit, TracedHead
from qlego_pennylane import DEFAULT_TEMPLATE


class Template(TracedHead):
    """`weights` is flat, in the order of the template's own arrays.

    PennyLane is imported only to build it, so that a saved run opens without waiting for that.
    """

    def __init__(
        self,
        template: str | Callable[..., Any] = DEFAULT_TEMPLATE,
        shape: str | None = None,
        arguments: str | None = None,
    ) -> None:
        super().__init__()
        self.template, self.shape, self.arguments = template, shape, arguments

    @property
    def default_layers(self) -> int:  # type: ignore[override]
        """One, where more would repeat the function."""
        from qlego_pennylane.ansatz import takes_layers

        return super().default_layers if takes_layers(self.template, self.shape) else 1

    def imports_by_name(self) -> bool:
        return isinstance(self.template, str) and ":" in self.template

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        from qlego_pennylane.ansatz import find_ansatz
        from qlego_pennylane.tracing import circuit_of, written_gates

        qubits = encoding.qubits
        ansatz = find_ansatz(
            self.template, self.shape, self.arguments, layers=layers, qubits=qubits
        )
        traced = partial(circuit_of, ansatz, qubits)
        written = written_gates(ansatz, qubits, encoding.sample_slots)
        return self.trace(traced, ansatz.size, encoding, ansatz.name, written)
