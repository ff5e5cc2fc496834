"""The immutable circuit that encoders and heads describe and backends run."""

from qlego_core.circuit.circuit import Circuit as Circuit
from qlego_core.circuit.gates import ENTANGLERS as ENTANGLERS
from qlego_core.circuit.gates import Gate as Gate
from qlego_core.circuit.gates import Slot as Slot
from qlego_core.circuit.gates import entangling_layer as entangling_layer
from qlego_core.circuit.outputs import Pauli as Pauli
from qlego_core.circuit.table import ROTATIONS as ROTATIONS
