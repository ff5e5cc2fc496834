"""Each simulator at its best settings, in single precision, with a batched call where it has one.

A contender computes ⟨Z⟩ on every qubit, then the gradients of the inputs and the weights for given
cotangents. It rerotations how many samples it takes at once: fewer than the case's batch where more
would gain it nothing, or would not fit. Imports wait, since some peers have their own environment.
"""

import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cases import NOISE, Case, Operation

FEW_TRAJECTORIES = 8
MONOPROP_CUT = 1e-5

Call = Callable[[], tuple[Any, ...]]
"""What is timed. It gives the values, the inputs' gradient and the weights'."""

Step = Callable[[Any, Any, Any], Call]
"""Turns (inputs, weights, cotangents) into the simulator's own arrays, outside the time."""


def _with_angles(gates: list[Operation], angles: Any) -> Iterator[tuple[Operation, Any]]:
    return ((gate, None if gate.angle is None else angles[..., gate.angle]) for gate in gates)


def _all_gates(case: Case, inputs: Any, weights: Any) -> Iterator[tuple[Operation, Any]]:
    yield from _with_angles(case.encoding, inputs)
    for index in range(case.layers):
        yield from _with_angles(case.layer(index), weights[index].reshape(-1))


def _signs(qubits: int) -> Any:
    """Z on each qubit, for each basis state, with qubit 0 as the highest bit."""
    bits = np.arange(2**qubits)[:, None] >> np.flip(range(qubits)) & 1
    return 1 - 2 * bits.astype(np.float32)


def qlego(case: Case, **options: Any) -> tuple[int, Step]:
    """Through torch: `QuantumLayer` for the paper's circuit, and otherwise `CircuitLayer`."""
    import torch

    import qlego_core as core

    noise = core.Noise(**NOISE) if case.noisy else None
    options = {f"backend.{name}": value for name, value in options.items()}
    if paper := case.shape not in ("strong", "iqp"):
        options["head.entangler"] = case.shape
        layer = core.QuantumLayer(case.qubits, case.layers, noise=noise, options=options)
    else:
        own = np.array([core.Slot(index) for index in range(case.inputs)])
        shared = [core.Slot(index, shared=True) for index in range(case.layers * case.qubits * 3)]
        slots = _all_gates(case, own, np.reshape(shared, (case.layers, -1)))
        gates = [core.Gate(*gate[:2], slot and slot.item()) for gate, slot in slots]
        layer = core.CircuitLayer(core.Circuit(case.qubits, gates), noise=noise, options=options)

    def step(inputs: Any, weights: Any, cotangents: Any) -> Call:
        angles = torch.tensor(inputs, requires_grad=True)
        if paper:
            layer.weights = weights
            return _torch_call(partial(layer, angles), (angles, layer.weights), cotangents)
        leaves = angles, torch.tensor(weights.ravel(), requires_grad=True)
        return _torch_call(partial(layer, *leaves), leaves, cotangents)

    return case.batch, step


def trajectories(case: Case) -> tuple[int, Step]:
    """The default of 256 would take a minute a call. One sample keeps one thread busy."""
    from qlego_core.simulator.resources import thread_count

    _, step = qlego(case, method="trajectories", trajectories=FEW_TRAJECTORIES, memory_gb=8)
    return min(case.batch, thread_count()), step


def _torch_call(forward: Callable[[], Any], leaves: tuple[Any, Any], cotangents: Any) -> Call:
    import torch

    weighting = torch.from_numpy(cotangents)

    def call() -> tuple[Any, ...]:
        values = forward()
        return values.detach(), *torch.autograd.grad(values, leaves, weighting)

    return call


def _queue(gates: Iterator[tuple[Operation, Any]], *, noisy: bool = False) -> None:
    import pennylane as qml

    paulis = [np.eye(2), *(letter.compute_matrix() for letter in (qml.X, qml.Y, qml.Z))]
    chances = [1 - NOISE["two_qubit"]] + [NOISE["two_qubit"] / 15] * 15
    strings = zip(chances, itertools.product(paulis, repeat=2), strict=True)
    kraus = [np.sqrt(p) * np.kron(*pair) for p, pair in strings] if noisy else []
    for (name, qubits, _), angle in gates:
        gate = getattr(qml, name.replace("RZZ", "IsingZZ"))
        gate(*([] if angle is None else [angle]), wires=qubits)
        if noisy and len(qubits) == 2:
            qml.QubitChannel(kraus, qubits)
        elif noisy:
            qml.DepolarizingChannel(NOISE["depolarizing"], qubits)
            qml.PhaseFlip(NOISE["dephasing"], qubits)
            qml.AmplitudeDamping(NOISE["damping"], qubits)


def _pennylane(case: Case, device: Any, **settings: Any) -> Step:
    import pennylane as qml
    import torch

    @qml.qnode(device, interface="torch", **settings)
    def node(inputs: Any, weights: Any) -> list[Any]:
        _queue(_all_gates(case, inputs, weights), noisy=case.noisy)
        return [qml.expval(qml.Z(qubit)) for qubit in range(case.qubits)]

    def step(inputs: Any, weights: Any, cotangents: Any) -> Call:
        leaves = tuple(torch.tensor(a, requires_grad=True) for a in (inputs.squeeze(), weights))

        def forward() -> Any:
            values = torch.stack(node(*leaves), dim=-1) * (1 - 2 * NOISE["readout"] * case.noisy)
            return values.float().reshape(cotangents.shape)

        return _torch_call(forward, leaves, cotangents)

    return step


def lightning_qubit(case: Case) -> tuple[int, Step]:
    """It takes a batch's samples one at a time, so one is enough."""
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=case.qubits, c_dtype=np.complex64)
    return 1, _pennylane(case, device, diff_method="adjoint", device_vjp=True)


def default_qubit(case: Case) -> tuple[int, Step]:
    import pennylane as qml

    device = qml.device("default.qubit", wires=case.qubits)
    return case.batch, _pennylane(case, device, diff_method="backprop")


def default_mixed(case: Case) -> tuple[int, Step]:
    import pennylane as qml

    device = qml.device("default.mixed", wires=case.qubits)
    batch = min(case.batch, 4 ** max(0, 9 - case.qubits))
    return batch, _pennylane(case, device, diff_method="backprop")


def _jax_step(function: Callable[..., tuple[Any, ...]]) -> Step:
    import jax

    compiled = jax.jit(function)

    def step(*given: Any) -> Call:
        arrays = jax.device_put(given)
        return lambda: jax.block_until_ready(compiled(*arrays))

    return step


def _jitted(case: Case, evolve: Callable[..., Any]) -> tuple[int, Step]:
    """JAX with jit, vmap and a scan over layers, and every ⟨Z⟩ from one vector of probabilities.

    `evolve` takes a state, or None for |0…0⟩, through some gates with their angles.
    """
    import jax

    rotations, signs = case.layer(0)[: 3 * case.qubits], _signs(case.qubits)
    links = [partial(evolve, gates=case.layer(at)[len(rotations) :]) for at in range(case.layers)]

    def apply_layer(state: Any, given: tuple[Any, Any]) -> tuple[Any, None]:
        index, angles = given
        if case.repeats:
            return evolve(state, case.layer(0), angles), None
        return jax.lax.switch(index, links, evolve(state, rotations, angles)), None

    def expectations(angles: Any, weights: Any) -> Any:
        layers = np.arange(case.layers), weights.reshape(case.layers, -1)
        state, _ = jax.lax.scan(apply_layer, evolve(None, case.encoding, angles), layers)
        return (state.real**2 + state.imag**2) @ signs

    def both(inputs: Any, weights: Any, cotangents: Any) -> tuple[Any, Any, Any]:
        values, pullback = jax.vjp(jax.vmap(expectations, (0, None)), inputs, weights)
        return values, *pullback(cotangents)

    return case.batch if case.qubits <= 12 else 1, _jax_step(both)


def default_qubit_jax(case: Case) -> tuple[int, Step]:
    import pennylane as qml

    warnings.filterwarnings("ignore", "Explicitly requested dtype")  # it gets single precision

    @qml.qnode(qml.device("default.qubit", wires=case.qubits), interface="jax")
    def evolve(state: Any, gates: list[Operation], angles: Any = None) -> Any:
        if state is not None:
            qml.StatePrep(state, range(case.qubits), validate_norm=False)
        _queue(_with_angles(gates, angles))
        return qml.state()

    return _jitted(case, evolve)


def tensorcircuit(case: Case) -> tuple[int, Step]:
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex64")
    tc.set_contractor("plain-experimental")  # the fastest here: up to twice the default

    def evolve(state: Any, gates: list[Operation], angles: Any = None) -> Any:
        circuit = tc.Circuit(case.qubits, inputs=state)
        for (name, qubits, _), angle in _with_angles(gates, angles):
            getattr(circuit, name.lower())(*qubits, **({} if angle is None else {"theta": angle}))
        return circuit.state()

    return _jitted(case, evolve)


def quimb(case: Case) -> tuple[int, Step]:
    """One exact contraction of ⟨ψ|Σ cZ|ψ⟩ under jit and vmap, along the cheapest path of many.

    Its derivative in the cotangents c gives the values, which spares it a network for each qubit.
    It takes the paper's circuit, with a tensor for each qubit of each layer.
    """
    import cotengra
    import jax
    import jax.numpy as jnp
    import quimb.tensor as qtn

    eye, x, z = np.eye(2), np.eye(2)[::-1], np.diag([1.0, -1.0])
    halves = np.array([(eye + z) / 2, (eye - z) / 2]), np.array([eye, x])  # of a CNOT
    links, bonds = [eye] * case.qubits, [[] for _ in range(case.qubits)]
    for bond, gate in enumerate(gate for gate in case.layer(0) if gate.name == "CNOT"):
        for qubit, half in zip(gate.qubits, halves, strict=True):
            links[qubit] = np.einsum("bij,...jk->...bik", half, links[qubit])
            bonds[qubit].append(bond)

    def cheapest(network: Any) -> Any:
        """Greedy searches miss the sweep along the qubits, so that is tried beside them."""
        numbers, column = np.arange(network.num_tensors), case.layers + 1
        kets, bras = numbers[: -case.qubits].reshape(2, case.qubits, column)
        order = np.column_stack([kets, numbers[-case.qubits :], bras[:, ::-1]]).ravel().tolist()
        steps = list(zip([order[0], *(len(order) + numbers[:-2]).tolist()], order[1:], strict=True))
        shapes = network.get_inputs_output_size_dict()
        sweep = cotengra.ContractionTree.from_path(*shapes, ssa_path=steps)
        greedy = cotengra.RandomGreedyOptimizer(max_repeats=32, seed=0, parallel=False)
        trees = sweep.subtree_reconfigure(6, minimize="combo"), greedy.search(*shapes)
        return min(trees, key=lambda tree: tree.combo_cost())

    def rotations(angles: Any, pauli: Any) -> Any:
        halved = angles[..., None, None] / 2
        return jnp.cos(halved) * eye - 1j * jnp.sin(halved) * pauli

    def weighted(angles: Any, weights: Any, cotangents: Any) -> Any:
        rx, ry, rz = (rotations(weights[..., at], p) for at, p in enumerate((x, 1j * x @ z, z)))
        firsts, ket = rotations(angles, 1j * x @ z)[..., 0], qtn.TensorNetwork()
        for qubit, (first, matrices) in enumerate(
            zip(firsts, (rz @ ry @ rx).swapaxes(0, 1), strict=True)
        ):
            ket &= qtn.Tensor(first, [f"wire{qubit},0"])
            for at, matrix in enumerate(matrices):
                legs = [f"bond{bond},{at}" for bond in bonds[qubit]]
                legs += f"wire{qubit},{at + 1}", f"wire{qubit},{at}"
                ket &= qtn.Tensor(jnp.matmul(links[qubit], matrix), legs)
        network = ket & ket.H.reindex({index: f"{index}*" for index in ket.all_inds()})
        sites = cotangents.reshape(-1, 1, 1, 1, 1) * np.multiply.outer(np.triu(x), z)
        sites += np.multiply.outer(eye, eye)
        for qubit, site in enumerate(sites):
            end = f"wire{qubit},{case.layers}"
            network &= qtn.Tensor(site, [f"sum{qubit}", f"sum{qubit + 1}", f"{end}*", end])
        network.isel_({"sum0": 0, f"sum{case.qubits}": 1})
        return network.contract(optimize=cheapest(network), backend="jax").real

    def total(*given: Any) -> Any:
        return jax.vmap(weighted, (0, None, 0))(*given).sum()

    return min(case.batch, 32 if case.qubits <= 12 else 4), _jax_step(jax.grad(total, (2, 0, 1)))


def mindquantum(case: Case) -> tuple[int, Step]:
    """One batched adjoint call for Σ cZ, which is less than the others do.

    That call has one Hamiltonian for all samples, so all get the first one's cotangents, and the
    values are found outside the time. Its gradient of each ⟨Z⟩ would cost a sweep for each qubit.
    """
    import mindquantum as mq

    own = np.array([f"x{index}" for index in range(case.inputs)])
    shared = np.reshape([f"w{i}" for i in range(case.layers * case.qubits * 3)], (case.layers, -1))
    circuit = mq.Circuit()
    for (name, qubits, _), angle in _all_gates(case, own, shared):
        if name == "CNOT":
            circuit += mq.X.on(*qubits[::-1])
        else:
            gate = getattr(mq, name.replace("RZZ", "Rzz"))
            gate = (gate if angle is None else gate(str(angle))).on(list(qubits))
            circuit += mq.Circuit([gate]).as_encoder() if angle in own else gate
    simulator = mq.Simulator("mqvector", case.qubits, dtype=mq.complex64)
    batch = min(case.batch, 32 if case.qubits <= 12 else 1)  # wider, it threads within a sample

    def step(inputs: Any, weights: Any, cotangents: Any) -> Call:
        simulator.apply_circuit(circuit, np.append(inputs[0], weights))
        values = abs(simulator.get_qs()) ** 2 @ _signs(case.qubits)[:, ::-1]
        simulator.reset()
        total = sum(mq.QubitOperator(f"Z{at}", float(c)) for at, c in enumerate(cotangents[0]))
        run = simulator.get_expectation_with_grad(
            mq.Hamiltonian(total, dtype=mq.complex64), circuit, parallel_worker=os.cpu_count()
        )
        return lambda: (values, *(part[0].real for part in run(inputs, weights.ravel())[1:]))

    return batch, step


def qulacs(case: Case) -> tuple[int, Step]:
    """`backprop` of Σ cZ for one sample, in double precision, which is all that it has.

    It is spared the values, as MindQuantum is. Its rotations have the opposite sign.
    """
    import qulacs as ql

    circuit = ql.ParametricQuantumCircuit(case.qubits)
    for name, qubits, angle in itertools.chain(case.encoding, *map(case.layer, range(case.layers))):
        if angle is None:
            getattr(circuit, f"add_{name}_gate")(*qubits)
        elif name == "RZZ":
            circuit.add_parametric_multi_Pauli_rotation_gate(qubits, [3, 3], 0)
        else:
            getattr(circuit, f"add_parametric_{name}_gate")(*qubits, 0)

    def step(inputs: Any, weights: Any, cotangents: Any) -> Call:
        angles, total = (-np.append(inputs, weights)).tolist(), ql.Observable(case.qubits)
        for index, angle in enumerate(angles):
            circuit.set_parameter(index, angle)
        for qubit, cotangent in enumerate(cotangents[0]):
            total.add_operator(-float(cotangent), f"Z {qubit}")
        circuit.update_quantum_state(state := ql.QuantumState(case.qubits))
        values = abs(state.get_vector()) ** 2 @ _signs(case.qubits)[:, ::-1]

        def call() -> tuple[Any, ...]:
            for index in range(case.inputs):
                circuit.set_parameter(index, angles[index])
            slopes = circuit.backprop(total)
            return values, slopes[: case.inputs], slopes[case.inputs :]

        return call

    return 1, step


def monoprop(case: Case) -> tuple[int, Step]:
    """One replay of the pared graph of Σ cZ, for one sample. It gives no values.

    Building that graph, which holds only for this sample's angles, is outside the time.
    """
    import monoprop as mp

    count = case.inputs + 3 * case.layers * case.qubits
    numbers = np.arange(case.inputs), np.arange(case.inputs, count).reshape(case.layers, -1)

    def rotation(word: str, qubits: tuple[int, ...], index: int, weight: float = -0.5) -> Any:
        generator = mp.PauliOperator({mp.Pauli(word, qubits): weight}, case.qubits)
        return mp.ExpGate(generator, index=index)

    gates = []
    for (name, on, _), index in _all_gates(case, *numbers):
        if name == "CNOT":  # as rotations by the last angle, which is π/2
            gates += rotation("Z", on[:1], count), rotation("X", on[1:], count)
            gates.append(rotation("ZX", on, count, 0.5))
        else:
            gates.append(rotation(name[1:], on, int(index)))

    def step(inputs: Any, weights: Any, cotangents: Any) -> Call:
        angles = [*np.append(inputs, weights).tolist(), np.pi / 2]
        strings = {mp.Pauli("Z", (qubit,)): float(c) for qubit, c in enumerate(cotangents[0])}
        total = mp.PauliOperator(strings, case.qubits)
        propagator = mp.PauliPropagator(total, [], cutoff=case.qubits, lower_atol=MONOPROP_CUT)
        propagator.build_graph(mp.Circuit(gates, case.qubits, angles))
        replay = propagator.expectation_value_and_gradient_functional(pare_threshold=1e-12)
        return lambda: ([], *np.split(replay(angles)[1][:-1], [case.inputs]))

    return 1, step


class Contender(NamedTuple):
    make: Callable[[Case], tuple[int, Step]]
    modules: tuple[str, ...]  # imported once for all its cases
    environment: str | None = None
    lanes: str | None = None  # QLEGO_LANES


_OURS, _PENNYLANE = ("qlego_core.api.layer", "qlego_core.simulator.backend"), ("torch", "pennylane")
CONTENDERS = {
    "qlego": Contender(qlego, _OURS),
    "8 lanes": Contender(qlego, _OURS, lanes="8"),
    "lightning.qubit": Contender(lightning_qubit, _PENNYLANE),
    "default.qubit": Contender(default_qubit, _PENNYLANE),
    "default.qubit-jax": Contender(default_qubit_jax, ("jax", "pennylane"), "jax"),
    "TensorCircuit-NG": Contender(tensorcircuit, ("jax",), "jax"),
    "MindQuantum": Contender(mindquantum, ("mindquantum",), "mindquantum"),
    "Qulacs": Contender(qulacs, ("qulacs",), "qulacs"),
    "monoprop": Contender(monoprop, ("monoprop",), "monoprop"),
    "quimb": Contender(quimb, ("jax", "quimb.tensor"), "jax"),
    "default.mixed": Contender(default_mixed, _PENNYLANE),
    "trajectories": Contender(trajectories, _OURS),
}
