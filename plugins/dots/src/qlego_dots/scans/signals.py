"""Which of a file's signals is the scan. A message reads on from the file's name."""

import re
from collections.abc import Sequence

from qlego_core import QlegoError, setting


def chosen(signals: Sequence[str], wanted: Sequence[str], *, in_order: bool) -> str:
    """The first `wanted` that is among `signals`, or else the one that was measured first.

    `in_order` says whether `signals` are listed as they were measured. A signal without a name
    goes by its column's number.
    """
    listed = ", ".join(map(repr, signals))
    if found := [name for name in wanted if name in signals]:
        return found[0]
    if wanted and (len(signals) > 1 or not signals[0].isdigit()):
        raise QlegoError(f"it has no signal {' or '.join(map(repr, wanted))}, only {listed}.")
    if len(signals) > 1 and not in_order:
        raise QlegoError(
            f"it has the signals {listed}, and doesn't say which was measured first. Name the "
            f"scan's, as in {setting('use_columns', signals[-1])}."
        )
    return signals[0]


def are_in_order(names: Sequence[str]) -> bool:
    """Whether a file that states no order lists its signals as they were measured.

    QCoDeS and HDF5 sort them by name, which puts a fridge's T_mxc before the current.
    """
    if all(re.fullmatch(r"y\d+", name) for name in names):  # Quantify numbers them as they come.
        return True
    if all(name.isdigit() for name in names):
        return False
    return list(names) != sorted(names) or not all(name.isidentifier() for name in names)
