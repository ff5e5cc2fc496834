"""A heavy-hex head on the chip's own lattice."""

import pytest

from qlego_core import Circuit, Gate, Noise, QlegoError, Slot, entangling_layer
from qlego_heron.backend import Heron
from qlego_heron.chip import DEAD, snapshot
from qlego_heron.patches import lattice_pairs

FEZ = snapshot("fake_fez")


def layer(qubits, left_out=()):
    names = " ".join(f"{first}-{second}" for first, second in left_out)
    entangler = f"heavy-hex without {names}" if left_out else "heavy-hex"
    rotations = [Gate("RY", (u,), Slot(u)) for u in range(qubits)]
    return Circuit(qubits, (*rotations, *entangling_layer(qubits, entangler)))


def test_the_whole_lattice_is_the_chips_and_leaves_out_its_dead_couplers():
    assert set(lattice_pairs(156)) == FEZ.couplers.keys()
    assert set(Heron().unusable_pairs(156)) == {p for p, e in FEZ.couplers.items() if e >= DEAD}


@pytest.mark.parametrize(("qubits", "most_left_out"), [(20, 0), (64, 3), (130, 7), (156, 7)])
def test_a_patch_needs_no_swap_and_no_dead_coupler(qubits, most_left_out):
    heron = Heron()
    left_out = heron.unusable_pairs(qubits)
    layout = heron.layout(layer(qubits, left_out), Noise())
    assert len(left_out) <= most_left_out
    assert (layout.swaps, layout.two_qubit_gates) == (0, len(lattice_pairs(qubits)) - len(left_out))


def test_a_head_that_needs_a_dead_coupler_is_routed_round_it_or_told_what_to_do():
    assert Heron().layout(layer(40), Noise()).swaps > 0
    with pytest.raises(QlegoError, match="leaves dead couplers out"):
        Heron().layout(layer(156), Noise())


def test_a_pair_that_the_lattice_lacks_is_refused():
    with pytest.raises(QlegoError, match="pair of the heavy-hex lattice of 20 qubits: '0-19'"):
        entangling_layer(20, "heavy-hex without 0-19")
