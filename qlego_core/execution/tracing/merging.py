"""From a record of every call to a few vector operations.

A loop over gates leaves thousands of calls on single numbers, which would cost more than the
circuit. Pointwise calls of one kind, equally far from the arguments, become one step.
"""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.execution.tracing.recording import Block
from qlego_core.execution.tracing.steps import SHIFT, Read, Step, to_json


def merge(blocks: Sequence[Block], wanted: Sequence[Read]) -> tuple[Floats, list[Step], list[Read]]:
    """The constants and steps that `wanted` needs, and `wanted` in their ids.

    The segments are the arguments, then the constants, then the steps.
    """
    arguments = [[index] for index, block in enumerate(blocks) if block.source is None]
    needed = _needed(blocks, wanted)
    constants = {i: s for i in needed if isinstance(s := blocks[i].source, np.ndarray)}
    steps = {i: s for i in needed if isinstance(s := blocks[i].source, Step)}
    groups = _groups(steps, len(arguments))
    starts = np.zeros(len(blocks), np.int64)
    for segment, members in enumerate([*arguments, list(constants), *groups]):
        sizes = [blocks[member].size for member in members]
        starts[members] = (segment << SHIFT) + np.cumsum([0, *sizes])[:-1]

    def joined(*reads: Read) -> Read:
        ids = np.concatenate([read.ids for read in reads]) if len(reads) > 1 else reads[0].ids
        return Read(Read(ids).places(starts), reads[0].dtype)

    merged = [
        steps[group[0]].with_reads(list(map(joined, *(steps[member].reads for member in group))))
        for group in groups
    ]
    return np.concatenate([[], *constants.values()]), merged, list(map(joined, wanted))


def _needed(blocks: Sequence[Block], wanted: Sequence[Read]) -> list[int]:
    needed = {block for read in wanted for block in read.segments}
    for index in reversed(range(len(blocks))):
        if index in needed and isinstance(step := blocks[index].source, Step):
            needed.update(block for read in step.reads for block in read.segments)
    return sorted(needed)


def _groups(steps: dict[int, Step], arguments: int) -> list[list[int]]:
    """The calls that share a step, in an order that they can run in."""
    depths: dict[int, int] = defaultdict(int)
    # Kept apart by the arguments that they depend on, so that weights alone never gain rows.
    roots = defaultdict(frozenset[int], {index: frozenset([index]) for index in range(arguments)})
    groups = defaultdict(list)
    for index, step in steps.items():
        sources = [block for read in step.reads for block in read.segments]
        depths[index] = 1 + max((depths[block] for block in sources), default=0)
        roots[index] = frozenset[int]().union(*(roots[block] for block in sources))
        groups[depths[index], roots[index], _kind(step) if step.pointwise else index].append(index)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _kind(step: Step) -> str:
    args = [str(arg.dtype) if isinstance(arg, Read) else arg for arg in step.args]
    return json.dumps([step.name, args, step.kwargs], default=to_json)
