"""What a typed value stands for, and when two that are typed differently are one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from qlego_core._util.progress import Progress
from qlego_core.data.words import fold, quoted, tidy
from qlego_core.protocols.dataset import Label

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d{1,2})?")
_WORD = re.compile(r"[^\W\d]+(?:[ '-]+[^\W\d]+)*")


def meaning(label: Label) -> Label:
    """What a label stands for, however it is spelt: '1.0' is 1, 'TRUE' is True, 'Cat ' is 'cat'."""
    if not isinstance(label, str):
        return whole(label)
    text = fold(label).replace("−", "-")
    if _NUMBER.fullmatch(text) and len(text) < 100:
        return int(text) if text.lstrip("+-").isdigit() else whole(float(text.replace(",", ".")))
    return {"true": True, "false": False}.get(text, text)


def whole(label: Label) -> Label:
    """A float with no fraction as an int."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def spelling(label: Label) -> Label:
    """The same, but text keeps its letter case."""
    meant = meaning(label)
    return fold(str(label), keep_case=True).replace("−", "-") if isinstance(meant, str) else meant


def respell(cells: Iterable[str], what: str, progress: Progress) -> dict[str, str]:
    """The commonest way to type each cell's value, with a warning where there are several.

    Letter case tells values apart, as in the genotypes AA, Aa and aa, unless it is plainly a slip.
    """
    typed = Counter(cells)
    uses: dict[Label, Counter[Label]] = defaultdict(Counter)
    for cell, times in typed.items():
        uses[meaning(cell)][spelling(cell)] += times
    keys: dict[str, Label] = {cell: spelling(cell) for cell in typed}
    rivals = {key: found for key, found in uses.items() if len(found) > 1}
    kept = {form for found in rivals.values() for form in found if not _is_slip(form, found)}
    # Where case tells two codes apart, it tells rare ones apart too.
    case_matters = len(kept) > len(rivals)
    for cell, key in keys.items():
        found = rivals.get(meaning(cell))
        if found and key not in kept and (_is_word(key) or not case_matters):
            keys[cell] = _commonest(found)
    commonest: dict[Label, str] = {}
    by_use = sorted(typed, key=lambda cell: (keys[cell] != spelling(cell), -typed[cell], cell))
    respelt = {cell: commonest.setdefault(keys[cell], tidy(cell)) for cell in by_use}
    if merged := {tidy(cell): new for cell, new in sorted(respelt.items()) if tidy(cell) != new}:
        progress.warn(
            f"{what} {quoted(merged)} are read as {quoted(merged.values())}, from which they "
            "differ only in how they are typed. If they mean something else, rename them."
        )
    if twins := [f for f in sorted(map(str, kept)) if _is_word(f) and _has_twin(f, kept, rivals)]:
        progress.warn(
            f"{what} {quoted(twins)} differ only in letter case, but each is common, so they are "
            "kept apart. If they mean the same, type them alike."
        )
    return respelt


def places_among(known: Sequence[Label], values: Iterable[Label]) -> dict[Label, int]:
    """Each value's place, or -1. Letter case counts only where it tells known values apart."""
    meanings = Counter(map(meaning, known))
    loose = {meaning(k): place for place, k in enumerate(known) if meanings[meaning(k)] == 1}
    spelt = {spelling(k): place for place, k in enumerate(known)}
    exact = {k: place for place, k in enumerate(known)}
    return {v: exact.get(v, spelt.get(spelling(v), loose.get(meaning(v), -1))) for v in values}


def _folded(cell: str) -> str:
    return str(meaning(cell)).lower()


def category_names(respelt: Mapping[str, str]) -> dict[str, str]:
    """A name for each cell's value: in lower case, unless its case tells it from another."""
    forms = Counter(map(_folded, set(respelt.values())))
    return {
        cell: _folded(value) if forms[_folded(value)] == 1 else str(spelling(value))
        for cell, value in respelt.items()
    }


def _commonest(uses: Counter[Label]) -> Label:
    return min(uses, key=lambda form: (-uses[form], str(form)))


def _is_word(form: Label) -> bool:
    """Such as cat, CAT or New York, and unlike Aa, AaBb, AAA or c1ccccc1."""
    text = str(form)
    is_plain = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return is_plain and bool(_WORD.fullmatch(text)) and len(set(text.lower())) > 2


def _is_slip(form: Label, uses: Counter[Label]) -> bool:
    """Whether this is a slip for the commonest of the forms that differ from it only in case."""
    if form == _commonest(uses):
        return False
    times, most = uses[form], max(uses.values())
    if meaning(form) in ("yes", "no"):
        return True
    if all(map(_is_word, uses)):
        return 3 * times <= most
    return 50 * times <= most or (times == 1 and most >= 4)


def _has_twin(form: str, kept: set[Label], rivals: Mapping[Label, Counter[Label]]) -> bool:
    return len(kept.intersection(rivals[meaning(form)])) > 1
