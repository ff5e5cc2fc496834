"""One test for every installed backend, on circuits in which no symmetry hides a mistake."""

from dataclasses import replace

import numpy as np
import pytest

from qlego_core import Gate, Pauli, registry
from qlego_core.conformance import reference
from qlego_core.conformance.probes import EVERY_GATE, SCRAMBLED, request_for
from qlego_core.registry.making import make_block

SHOTS = 10_000
INSTALLED = [e.name for e in registry.entries() if e.kind == "backend" and e.available]


def options_for(backend, qubits):
    """A backend that places qubits on a chip gets far ones, out of order, and no noise."""
    layout = ",".join(map(str, (150, 147, 152, 148, 151, 149)[:qubits]))
    return {"simulation": "noiseless", "layout": layout} if backend == "heron" else {}


def renumbered(circuit, order):
    return replace(
        circuit,
        gates=[Gate(g.name, [order[q] for q in g.qubits], g.angle) for g in circuit.gates],
        observables=[Pauli(p.letters, [order[q] for q in p.qubits]) for p in circuit.observables],
    )


@pytest.mark.parametrize("name", INSTALLED)
@pytest.mark.parametrize("circuit", [EVERY_GATE, SCRAMBLED], ids=["every gate", "distant pairs"])
def test_every_backend_agrees_with_a_density_matrix_however_qubits_are_numbered(name, circuit):
    backend = make_block("backend", name, options_for(name, circuit.qubits)).instance
    request = request_for(circuit, 3, SHOTS if backend.default_shots else None)
    expected = reference.expectations(request)
    margin = 5 / np.sqrt(SHOTS) if request.shots else 1e-6
    columns = expected.T
    assert min(np.abs(a - b).max() for n, a in enumerate(columns) for b in columns[:n]) > margin
    for order in (range(circuit.qubits), np.roll(range(circuit.qubits), 1)):
        values = backend.run(replace(request, circuit=renumbered(circuit, order)))
        np.testing.assert_allclose(values, expected, atol=margin)
