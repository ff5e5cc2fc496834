"""Time `sim` beside its peers, on values plus gradient, and check that all give the same numbers.

Prints Markdown, a row at a time, with progress on stderr. Exits with 1 if a simulator fails, if two
disagree, or if a target is missed.
"""

import argparse
import math
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rows
import scaling
from cases import Case
from contenders import FEW_TRAJECTORIES
from environments import FOLDER, Field, Result

from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.record import DEFAULT_TRAJECTORIES
from qlego_core.simulator.resources import thread_count

TOLERANCE = 1e-4
FAR_BEHIND = 3  # times the fastest peer so far


class Check(NamedTuple):
    target: str
    measured: str
    met: bool


def figure(number: float) -> str:
    """Three significant digits."""
    return f"{float(f'{number:.3g}'):,g}"


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print("|---" * len(names) + "|")


class Row:
    """One case on qlego and its peers. Those that gave no result are in `missing`, with why."""

    def __init__(self, field: Field, case: Case, peers: Iterable[str], *, narrow: bool) -> None:
        self.field, self.case, self.ours = field, case, field.require(rows.QLEGO, [case])[0]
        self.ratios: dict[str, float] = {}
        self.missing: dict[str, str] = {}
        self.differences: dict[str, float] = {}
        self.narrow = field.require(rows.NARROW_QLEGO, [case])[0] if narrow else None
        for peer in peers:
            fastest = min(self.ratios.values(), default=math.inf) * self.ours["ms"]
            answer = field.measure(peer, [case], FAR_BEHIND * fastest)
            if isinstance(answer, str):
                self.missing[peer] = answer
            else:
                self._compare(peer, answer[0])

    def _compare(self, peer: str, theirs: Result) -> None:
        self.ratios[peer] = theirs["ms"] / self.ours["ms"]
        ours = self.ours["numbers"][-len(theirs["numbers"]) :]  # a peer may give no values
        self.differences[peer] = np.abs(np.subtract(theirs["numbers"], ours)).max()

    def cells(self) -> list[object]:
        least = min(self.ratios.values(), default=None)
        shown = self.missing | {
            peer: f"**{figure(ratio)}×**" if ratio == least else f"{figure(ratio)}×"
            for peer, ratio in self.ratios.items()
        }
        narrow = figure(self.narrow["ms"]) if self.narrow else ""
        if self.narrow and least:
            narrow += f" ({figure(least * self.ours['ms'] / self.narrow['ms'])}×)"
        own = figure(self.ours["ms"]), narrow, f"{self.ours['peak_bytes'] / 1e9:.1f}"
        return [self.case, *own, *(shown.get(peer, "") for peer in rows.COLUMNS)]

    def checks(self, *, sampled: bool) -> Iterator[Check]:
        case, ratios = self.case, self.ratios

        def at_least(least: float, peer: str, ratio: float) -> Check:
            return Check(f"{case}: {least:,} times {peer}", figure(ratio), ratio >= least)

        if ratios:
            least = rows.LEAST_AT_BATCH_1 if case.batch == 1 else rows.LEAST_OVER_FASTEST
            yield at_least(least, "the fastest peer", min(ratios.values()))
        if case in rows.LEAST_OVER_LIGHTNING and rows.LIGHTNING in ratios:
            yield at_least(rows.LEAST_OVER_LIGHTNING[case], rows.LIGHTNING, ratios[rows.LIGHTNING])
        if sampled and case == rows.SAMPLED:
            few = self.field.require("trajectories", [case])[0]["ms"] / self.ours["ms"]
            name = f"{DEFAULT_TRAJECTORIES} trajectories, scaled from {FEW_TRAJECTORIES}"
            ratio = few * DEFAULT_TRAJECTORIES / FEW_TRAJECTORIES
            yield at_least(rows.LEAST_OVER_TRAJECTORIES, name, ratio)
        if case in rows.MOST_SLOWDOWNS:
            base, most = rows.MOST_SLOWDOWNS[case]
            slower, faster = self.field.require(rows.QLEGO, [case, base])
            # One lucky call can move a ratio of fastest calls by a third.
            ratio = slower["median_ms"] / faster["median_ms"]
            yield Check(f"{case}: within {most} times {base}", figure(ratio), ratio <= most)
        if limit := rows.MOST_GB.get(case):
            peak = self.ours["peak_bytes"] / 1e9
            yield Check(f"{case}: under {limit:g} GB", f"{peak:.2f}", peak < limit)
        for peer in rows.TRUNCATING.keys() & ratios.keys():
            difference, most = self.differences[peer], rows.TRUNCATING[peer]
            yield Check(f"{case}: {peer} within {most}", f"{difference:.2g}", difference < most)
        for peer in (peer for peer, why in self.missing.items() if why == "failed"):
            yield Check(f"{case}: {peer} runs", "failed", met=False)


def report(field: Field, cases: list[Case], peers: list[str], *, thorough: bool) -> bool:
    print_header("Circuit", "qlego, ms a sample", "With 8 lanes", "GB", *rows.COLUMNS)
    checks, differences = list[Check](), []
    for case in cases:
        chosen = (peer for peer in rows.PEERS.get(case, ()) if peer in peers)
        quick = (peer for peer in chosen if thorough or (case, peer) not in rows.SLOW_PEERS)
        row = Row(field, case, quick, narrow=LANES > 8 and rows.NARROW_QLEGO in peers)
        print_row(row.cells())
        for check in row.checks(sampled="trajectories" in peers):
            print(f"  {check.target}: {check.measured}", file=sys.stderr)
            checks.append(check)
        differences += [
            each for peer, each in row.differences.items() if peer not in rows.TRUNCATING
        ]
    if differences:
        worst = np.max(differences)
        target = f"All exact simulators agree to {TOLERANCE:.0e}"
        checks.append(Check(target, f"{worst:.0e}", worst < TOLERANCE))
    print_header("Target", "Measured", "Met")
    for check in checks:
        print_row([check.target, check.measured, "yes" if check.met else "NO"])
    return all(check.met for check in checks)


def parse() -> argparse.Namespace:
    names = [str(case) for case in (*rows.PEERS, *rows.SLOW_ROWS)]
    peers = [*rows.COLUMNS, "trajectories", rows.NARROW_QLEGO]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="*", choices=names, metavar="ROW", help=", ".join(names))
    add("--peers", nargs="*", choices=peers, default=peers, metavar="PEER", help=", ".join(peers))
    add("--thorough", action="store_true", help="also the slowest rows and compilations")
    add("--seconds", type=float, default=1.5, help="of timing, for each simulator and row")
    add("--limit", type=float, default=120, help="seconds, with compiling, until one is cut off")
    add("--cpu-time", action="store_true", help="on one core, for a busy Linux machine")
    add("--environments", type=Path, default=FOLDER, help="where the peers are installed")
    add("--plot", type=Path, help="also draw time against width, to this file")
    return parser.parse_args()


def main() -> int:
    given = parse()
    if given.cpu_time:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        os.environ["NUMBA_NUM_THREADS"] = "1"
    clock = "CPU time on one core" if given.cpu_time else f"Threads: {thread_count()}"
    print(f"{clock}. Lanes: {LANES}. Load average at the start: {os.getloadavg()[0]:.1f}.")
    cases = [*rows.PEERS, *rows.SLOW_ROWS]
    if given.rows is not None:
        cases = [case for name in given.rows for case in cases if str(case) == name]
    elif not given.thorough:
        cases = list(rows.PEERS)
    with Field(given.environments, given.seconds, given.limit, cpu_time=given.cpu_time) as field:
        met = not cases or report(field, cases, given.peers, thorough=given.thorough)
        if given.plot:
            scaling.plot(given.plot, field.require)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
