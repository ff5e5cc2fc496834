"""The head that is an OpenQASM 3 program."""

from functools import partial

from qlego_core import Circuit, TracedHead
from qlego_qiskit import DEFAULT_INPUTS


class Qasm(TracedHead):
    """`weights` is flat: a layer after another, and in each the inputs by the order of their names.

    Qiskit is imported only to build it, so that a saved run opens without waiting for that.
    """

    default_layers = 1

    def __init__(self, file: str | None = None, inputs: str = DEFAULT_INPUTS) -> None:
        super().__init__()
        self.file, self.inputs = file, inputs

    def build(self, encoding: Circuit, layers: int) -> Circuit:
        from qlego_qiskit.program import Program

        program = Program(self.file, self.inputs, encoding)
        weights = layers * len(program.weights)
        return self.trace(partial(program.repeated, layers), weights, encoding, program.name)
