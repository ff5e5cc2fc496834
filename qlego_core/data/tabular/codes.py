"""Codes for a missing value, such as -999: those that the user names, and those that show."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import count, setting
from qlego_core.data.spellings import meaning
from qlego_core.data.words import column_name, name_key, quoted, rows

_FEW_VALUES = 8
_FAR = 10  # ranges of the other values. Numbers that are usual as codes needn't lie as far out.
_USUAL = re.compile(r"-?(9{2,}(\.9+)?|9{2,}[78]|8{3,}|7{3,}|32767|32768|65535)|-[1-9]0*")


@lru_cache(maxsize=8)
def declared(missing: str | None) -> dict[str, tuple[str, ...]]:
    """The codes in `-200,wind=0`, by their column's key, which is '' for those of every column."""
    codes: dict[str, tuple[str, ...]] = {}
    for item in (missing or "").split(","):
        name, _, code = map(str.strip, item.rpartition("="))
        if code:
            codes[name_key(name)] = (*codes.get(name_key(name), ()), code)
    return codes


def has_codes(missing: str | None) -> bool:
    return any(code != "none" for codes in declared(missing).values() for code in codes)


def codes_of(name: str, missing: str | None, *, own: bool = False) -> tuple[str, ...]:
    """A column's codes. `own` leaves out those of every column, one of which could be a class."""
    codes = declared(missing)
    found = (*codes.get(name_key(name), ()), *(() if own else codes.get("", ()))) if codes else ()
    return tuple(code for code in found if code != "none")


def check_columns(missing: str | None, names: Iterable[str], source: str) -> None:
    if unknown := sorted(declared(missing).keys() - {"", *map(name_key, names)}):
        raise QlegoError(f"{setting('missing')} names {quoted(unknown)}, which {source} lacks.")


def check(
    features: Mapping[str, Floats], targets: Mapping[str, Floats], missing: str | None, source: str
) -> None:
    """Stop at a value that repeats far outside its column, unless `missing` says to keep it."""
    # A table's rows without a target were skipped, but targets that come apart must be whole.
    for name, values in targets.items():
        numbers = [
            code for code in map(meaning, codes_of(name, missing)) if not isinstance(code, str)
        ]
        if len(blank := np.flatnonzero(np.isin(values, numbers))):
            raise QlegoError(
                f"{source}: the target {name!r} is missing in {rows(blank.tolist())} (counting "
                "from 0). Remove those samples."
            )
    columns = {**targets, **features}
    kept = {key for key, codes in declared(missing).items() if "none" in codes}
    if "" in kept:
        return
    suspects: dict[float, list[str]] = {}
    for name, values in columns.items():
        for code in () if kept and name_key(name) in kept else _far_values(values):
            suspects.setdefault(code, []).append(name)
    for code, names in suspects.items():
        ordinary = sum(_is_ordinary(code, values) for values in columns.values())
        if ordinary > 10 * len(names):  # such as a pixel's 255
            continue
        values, typed = columns[names[0]], f"{code:.15g}"
        others = values[(values != code) & ~np.isnan(values)]
        codes = [f"{name}={typed}" for name in names] if ordinary else [typed]
        also = f", and also in {quoted(names[1:])}" if names[1:] else ""
        raise QlegoError(
            f"{source}: {typed} is in {count(int((values == code).sum()), 'row')} of "
            f"{column_name(names[0])}, whose other values lie from {others.min():.6g} to "
            f"{others.max():.6g}{also}. If it stands for a missing value, give "
            f"{setting('missing', ','.join(filter(None, [missing, *codes])))}. If it was measured, "
            f"give {setting('missing', ','.join(filter(None, [missing, 'none'])))}."
        )


def _far_values(values: Floats) -> list[float]:
    """The least and the greatest value, if they repeat and lie far from the bulk of the rest."""
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < _FEW_VALUES or (ordered[0] != ordered[1] and ordered[-1] != ordered[-2]):
        return []
    found = []
    for code in {float(ordered[0]), float(ordered[-1])}:
        rest = ordered[ordered != code]
        if len(ordered) - len(rest) < 2 or not len(rest) or rest[0] == rest[-1]:
            continue
        gap, span = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
        is_usual = bool(_USUAL.fullmatch(f"{code:.15g}"))
        if np.count_nonzero(np.diff(rest)) + 1 < _FEW_VALUES:  # such as a survey's 1 to 5
            is_far = is_usual and gap > 2 * span
        elif is_usual:
            # Without the tails, in which a second code or a wild cell would hide this one.
            bulk = rest[-1 - len(rest) // 10] - rest[len(rest) // 10] or span
            is_far = gap > min(span, 4 * bulk) or (code < 0 <= rest[0] and gap > bulk / 4)
        else:
            is_far = gap > _FAR * span
        if is_far:
            found.append(code)
    return sorted(found)


def _is_ordinary(code: float, values: Floats) -> bool:
    """Whether the column holds the value, and others close to it."""
    if not (values == code).any():
        return False
    distances = np.abs(values[(values != code) & ~np.isnan(values)] - code)
    return not len(distances) or bool(distances.min() < distances.max() / 20 or code in (0, 1))
