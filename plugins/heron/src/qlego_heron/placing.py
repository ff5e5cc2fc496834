"""One compiled circuit on as many regions of the chip as are asked for."""

from collections import Counter
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from qlego_core import Circuit
from qlego_core.remote import Layout, disjoint_regions
from qlego_heron.chip import DEAD, Chip
from qlego_heron.compiling import PULSES, Compiled, side_by_side
from qlego_heron.excess import EXCESS, STRAY_PHASE, Altered
from qlego_heron.twins import averaged_twin, compiled_twin


class Placed:
    """`regions` has the circuit on each region, best first, and `worth` of them are worth using."""

    def __init__(
        self, circuit: Circuit, compiled: Compiled, copies: int | Literal["auto"], *, twirled: bool
    ) -> None:
        self._circuit, self._twirled, self.regions, self.worth = circuit, twirled, [compiled], 1
        if copies != 1 and (found := _regions(compiled, None if copies == "auto" else copies))[0]:
            places = (dict(zip(compiled.used, region, strict=True)) for region in found[0])
            self.regions, self.worth = [compiled.moved(each) for each in places], found[1]
        self.on = cache(self._on)
        self.together = cache(self._together)

    def seconds(self, copies: int, scale: int) -> float:
        """Folding multiplies all of a shot's duration but its measurement."""
        reading = [max(c.chip.seconds("measure", qubit) for qubit in c.ends) for c in self.regions]
        spans = (
            scale * (c.seconds - end) + end for c, end in zip(self.regions, reading, strict=True)
        )
        return max(list(spans)[:copies])

    @cached_property
    def layout(self) -> Layout:
        chip, twirled = self.regions[0].chip, self._twirled
        noisier = Altered(chip, gates=EXCESS, readout=EXCESS, phase=STRAY_PHASE, twirled=twirled)
        layout = self._layout_on(Altered(chip, twirled=True) if twirled else chip)
        return replace(layout, noisier=cache(lambda: self._layout_on(noisier)))

    def _layout_on(self, chip: Chip) -> Layout:
        regions = [replace(region, chip=chip) for region in self.regions]
        first, slots = regions[0], self._circuit.sample_slots
        return Layout(
            noises=[averaged_twin(self._circuit, region) for region in regions],
            copies=self.worth,
            regions=[tuple(dict.fromkeys([*each.homes, *each.used])) for each in regions],
            twin=cache(lambda copy, scale: compiled_twin(regions[copy].folded(scale), slots)),
            depth=first.native.depth(),
            two_qubit_gates=first.native.count_ops().get("cz", 0),
            swaps=first.swaps,
            seconds=self.seconds(self.worth, 1),
            couplers=[pair for pair, error in first.chip.couplers.items() if error < DEAD],
            positions=first.chip.positions,
        )

    def _on(self, copy: int, basis: str, scale: int) -> Compiled:
        return self.regions[copy].in_basis(basis).folded(scale)

    def _together(self, copies: int, basis: str, scale: int) -> Compiled:
        each = [self.on(copy, basis, scale) for copy in range(copies)]
        return side_by_side(each, self._circuit.sample_slots)


def _regions(compiled: Compiled, copies: int | None) -> tuple[list[tuple[int, ...]], int]:
    """Other places for the qubits that it uses, by the errors of its gates, waits and readout."""
    chip, node = compiled.chip, {qubit: index for index, qubit in enumerate(compiled.used)}
    pulses, waits, reads = loads = np.zeros((3, len(node)))
    uses: Counter[tuple[int, int]] = Counter()
    for name, qubits, idle in compiled.timeline:
        on = sorted(node[qubit] for qubit in qubits)
        waits[[node[qubit] for qubit in qubits]] += idle
        if name == "cz":
            uses[on[0], on[1]] += 1
        else:
            pulses[on] += name in PULSES
            reads[on] += name == "measure"
    rates = np.zeros((3, chip.qubits))
    for qubit in chip.working:
        rates[:, qubit] = chip.error("sx", qubit), chip.decay(qubit), chip.error("measure", qubit)
    on_qubits = np.where(np.isin(np.arange(chip.qubits), chip.working), loads.T @ rates, np.inf)
    # Qubits that share no gate are kept in a row, where they need fewer idle ones around them.
    needed = uses or dict.fromkeys(pairwise(range(len(node))), 0)
    couplers = {pair: error if error < DEAD else np.inf for pair, error in chip.couplers.items()}
    return disjoint_regions(on_qubits, needed, couplers, copies)
