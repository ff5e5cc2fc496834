"""The table's rows, with their peers and their targets."""

from cases import Case

QLEGO, LIGHTNING, TENSORCIRCUIT = "qlego", "lightning.qubit", "TensorCircuit-NG"
NARROW_QLEGO = "8 lanes"  # as on a processor without AVX-512
COLUMNS = (
    TENSORCIRCUIT,
    "quimb",
    "MindQuantum",
    "Qulacs",
    "monoprop",
    LIGHTNING,
    "default.qubit-jax",
    "default.qubit",
    "default.mixed",
)

# Backpropagation through 20 qubits takes default.qubit more memory than a laptop has.
_WIDE = TENSORCIRCUIT, "MindQuantum", "Qulacs", LIGHTNING
_NARROW = *_WIDE, "default.qubit-jax", "default.qubit"

RING_4, RING_6, CHAIN = Case(20, 4, "ring"), Case(20, 6, "ring"), Case(20, 6, "chain")
NOISY_CHAINS = {qubits: Case(qubits, 6, "chain", noisy=True) for qubits in (8, 20, 78, 156)}
NOISY_RINGS = {qubits: Case(qubits, 4, "ring", noisy=True) for qubits in (20, 50, 100)}
NOISY_HEAVY_HEX = {qubits: Case(qubits, 3, "heavy-hex", noisy=True) for qubits in (78, 156)}

PEERS: dict[Case, tuple[str, ...]] = {
    Case(8, 2, "ring"): _NARROW,
    Case(8, 4, "chain"): (*_NARROW, "quimb"),
    Case(8, 4, "chain", batch=1): _NARROW,
    Case(8, 4, "chain", batch=1024): _NARROW,
    Case(12, 6, "ring"): _NARROW,
    Case(10, 3, "strong"): _NARROW,
    Case(10, 2, "iqp"): _NARROW,
    RING_4: (*_WIDE, "quimb"),
    RING_6: _WIDE,
    CHAIN: ("quimb", "MindQuantum", "Qulacs", LIGHTNING),
    **dict.fromkeys(NOISY_CHAINS.values(), ()),
    NOISY_CHAINS[8]: ("default.mixed",),
    **dict.fromkeys(NOISY_RINGS.values(), ()),
    Case(156, 3, "heavy-hex"): ("monoprop",),
    **dict.fromkeys(NOISY_HEAVY_HEX.values(), ()),
    Case(100, 2, "grid", noisy=True): (),
}

# Only with --thorough. These peers compile for over half a minute, and are never the fastest.
SLOW_ROWS = (Case(20, 6, "ring", noisy=True, batch=16),)
SLOW_PEERS = {
    (case, "default.qubit-jax") for case in PEERS if case.qubits > 8 or case.batch == 1024
}

LEAST_OVER_FASTEST, LEAST_AT_BATCH_1, LEAST_OVER_TRAJECTORIES = 10, 3, 200
LEAST_OVER_LIGHTNING = {RING_4: 200, RING_6: 40, CHAIN: 1000}
SAMPLED = NOISY_RINGS[20]
MOST_SLOWDOWNS = {
    NOISY_CHAINS[20]: (CHAIN, 1.5),
    NOISY_CHAINS[156]: (NOISY_CHAINS[78], 2.3),
    NOISY_RINGS[100]: (NOISY_RINGS[50], 2.3),
    NOISY_HEAVY_HEX[156]: (NOISY_HEAVY_HEX[78], 2.3),
}
MOST_GB = {RING_6: 1.5, NOISY_CHAINS[156]: 2.0, NOISY_RINGS[20]: 2.0, NOISY_HEAVY_HEX[156]: 2.0}
TRUNCATING = {"monoprop": 0.05}  # how far such a peer may differ
