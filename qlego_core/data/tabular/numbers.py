"""Numbers as spreadsheets write them: either decimal mark, grouped thousands, money and units."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qlego_core._util.arrays import Array, Floats
from qlego_core.data.words import BLANKS

FEW_VALUES = 25  # distinct values, at most, in a column of codes such as chromosomes 1 to 22, X, Y

_BLANKS = pc.SetLookupOptions(pa.array(BLANKS, pa.large_string()))
_TO_FLOATS = pc.CastOptions.safe(pa.float64())
_NULL = pa.scalar(None, pa.large_string())
# Only in a column of numbers do these mean that there is no value.
_NO_VALUE = r"(?i)|na|n/a|n\.a\.|nan|null|none|missing|[-–—.?]+|#[a-z/0]+[!?]?"
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|AED"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢-¥฿₠-₿]|{_CURRENCY_CODES}|(?:Rs|Rp|[Kk]r|Fr)\.?|RM? )"
_UNIT = r"(?:[A-Za-z$%/]|[^\x00-\x7f])(?:[A-Za-z$%/.^ ]|[^\x00-\x7f]){0,14}[23]?"
_AMOUNT = (
    rf"^(?P<sign>[+-]?) ?(?P<currency>{_CURRENCY})? ?"
    rf"(?P<digits>[.,]?\d[\d.,' ’]*?(?:[eE][+-]?\d+)?) ?(?P<unit>{_UNIT})?$"
)
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_MULTIPLES_OF_MONEY = _MULTIPLES | {"m": 1e6, "million": 1e6, "billion": 1e9}
_MOST_UNITS = 4  # More endings than this are part of a code, as in the seats 12A to 30F.


@dataclass(frozen=True, eq=False)
class Parsed:
    """A column's values, NaN where there is none; which cells are words; and which are ambiguous.

    `units` are those of its numbers. Several mean that the values can't be compared.
    """

    values: Floats
    words: Array
    ambiguous: Array
    units: tuple[str, ...] = ()

    @classmethod
    def plain(cls, values: Floats) -> "Parsed":
        nothing = np.zeros(len(values), dtype=bool)
        return cls(values, nothing, nothing)


def _pattern(decimal: str, thousands: str) -> str:
    # India groups digits in twos above the thousands.
    groups = rf"(?:[{thousands}]\d{{3}})+|(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}))"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


def _matches(cells: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def _has(cells: pa.Array, mark: str) -> Array:
    return np.asarray(pc.match_substring(cells, mark))


def without_blanks(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, options=_BLANKS), _NULL, cells)


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(pc.call_function("cast", [cells], _TO_FLOATS))


def plain_floats(cells: pa.Array) -> Floats | None:
    """The values, if every cell is blank or is a number as Python writes one."""
    with suppress(pa.ArrowInvalid):  # most columns have no blanks to look for
        return _floats(cells)
    with suppress(pa.ArrowInvalid):
        return _floats(without_blanks(cells))
    return None


def _apart(cells: pa.Array) -> tuple[pa.Array, Array, Array]:
    """Each cell's signed digits, or the cell if it is no amount; its currency; and its unit."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    for typed, meant in (
        (r"^([^\d(]*)\((.*\d.*)\)(\D*)$", r"-\1\2\3"),  # accountants' brackets,
        (r"^([^-]*\d)-$", r"-\1"),  # their minus,
        (rf"^({_CURRENCY}) ?-$", r"\1 0"),  # and their zero
        (rf"^({_CURRENCY}) ?([+-])", r"\2\1"),
    ):
        cells = pc.replace_substring_regex(cells, typed, meant)
    sign, currency, digits, unit = pc.extract_regex(cells, _AMOUNT).flatten()
    digits = pc.coalesce(pc.binary_join_element_wise(sign, digits, pa.scalar("", sign.type)), cells)
    spaced = _matches(digits, r"[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?")
    digits = pc.if_else(spaced, pc.replace_substring_regex(digits, "[ '’]", ""), digits)
    return digits, *(part.fill_null("").to_numpy(zero_copy_only=False) for part in (currency, unit))


def _readings(cells: pa.Array) -> tuple[Array, Array]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    return _matches(cells, _pattern(".", ",")), _matches(cells, _pattern(",", "."))


def _marks(point: Array, comma: Array) -> str:
    return "".join(m for m, only in ((".", point & ~comma), (",", comma & ~point)) if only.any())


def decimal_marks(cells: pa.Array) -> str:
    """The decimal marks that these numbers are sure to use."""
    digits, _, units = _apart(pc.unique(cells))
    point, comma = _readings(digits)
    is_short = np.array([len(unit) <= 5 for unit in units], bool)  # "1.2 is out now" is no amount
    return _marks(point & is_short, comma & is_short)


def parse(cells: pa.Array, table_marks: str, unit: str | None = None) -> Parsed:
    """1,234 and 1.234 are settled by the column's other numbers, or else by the table's.

    `unit` is the training data's, and '' if it had none. Numbers in any other count as words.
    """
    if "," not in table_marks and (values := plain_floats(cells)) is not None:
        return Parsed.plain(values)
    if table_marks == "," and not _has(cells, ".").any():
        values = plain_floats(pc.replace_substring(cells, ",", "."))
        if values is not None:
            return Parsed.plain(values)
    encoded = pc.dictionary_encode(cells)
    distinct, places = encoded.dictionary, np.asarray(encoded.indices)
    digits, currencies, units = _apart(distinct)
    # Those who write these currencies group thousands with commas.
    usual = "." if np.isin(currencies, ["$", "£", "₹", "¥"]).any() else ""
    values, ambiguous = _values(digits, table_marks or usual)
    units = np.where(np.isnan(values), "", units)
    multiples = _multiples(set(units), any(currencies), unit)
    values = values * np.array([multiples.get(ending, 1) for ending in units])
    endings = ("" if ending in multiples else ending for ending in units)
    units = np.array([f"{c} {e}".strip() for c, e in zip(currencies, endings, strict=True)], object)
    units[np.isnan(values)] = ""
    words = np.isnan(values) & ~_matches(distinct, _NO_VALUE)
    words &= ~np.isin(distinct.to_numpy(zero_copy_only=False), list(set(units)))  # a unit alone
    found = _units(units[places], ~np.isnan(values)[places], words[places], len(distinct), unit)
    keys = {"", *map(_unit_key, found)}
    words |= np.array([_unit_key(each) not in keys for each in units], bool)
    values[words] = np.nan
    return Parsed(values[places], words[places], (ambiguous & ~words)[places], found)


def _values(digits: pa.Array, table_marks: str) -> tuple[Floats, Array]:
    """The numbers, and which of them could be read with either decimal mark."""
    point, comma = _readings(digits)
    has_point, has_comma = _has(digits, "."), _has(digits, ",")
    either = point & comma & (has_point | has_comma)
    own_marks = _marks(point, comma)
    marks = own_marks or table_marks
    if marks == ",":
        # A lone 1.234 among 0,5 and 12,25 is as likely a slip as a thousand.
        grouped = not own_marks or (has_point & has_comma & comma).any()
        ambiguous, as_comma = either & has_point & (not grouped), comma
    else:
        ambiguous = either & (marks != ".") & (has_comma | ("," in own_marks))
        as_comma = comma & ~point
    swapped = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    plain = pc.if_else(as_comma, swapped, pc.replace_substring(digits, ",", ""))
    is_number = point | comma | _matches(digits, r"(?i)[+-]?inf(?:inity)?")
    return _floats(pc.if_else(is_number, plain, _NULL)), ambiguous


def _multiples(endings: set[str], is_money: bool, unit: str | None) -> dict[str, float]:
    """The endings that multiply a number, as in $56.7M. Alone, the K of 300 K is a unit."""
    known = _MULTIPLES_OF_MONEY if is_money else _MULTIPLES
    if not endings <= {"", *known} or (endings <= {"", "B"} and not is_money):
        return {}
    return known if is_money or (len(endings) > 1 if unit is None else not unit) else {}


def _unit_key(unit: str) -> str:
    """A unit as it is compared: 'cc' is 'CC' and 'years' is 'year', but 'mW' is not 'MW'."""
    unit = unit.removesuffix(".")
    unit = unit.removesuffix("s") if len(unit) > 3 else unit
    return unit if len(unit) < 4 and unit[:1] in "mM" else unit.lower()


def _is_symbol(unit: str) -> bool:
    return not re.search(r"[^\W\d_]", unit) or bool(re.fullmatch(r"[A-Z]{1,2}\$", unit))


def _units(
    units: Array, is_number: Array, words: Array, distinct: int, expected: str | None
) -> tuple[str, ...]:
    """The units of a column of quantities, from each cell's. Any other ending makes a word."""
    uses = Counter(units[units != ""].tolist())
    found = list({_unit_key(unit): unit for unit, _ in reversed(uses.most_common())}.values())[::-1]
    if expected is not None:
        return (expected,) if expected else tuple(filter(_is_symbol, found))
    if all(map(_is_symbol, found)):
        return tuple(found)
    filled = int(is_number.sum() + words.sum())
    # With few values, "1st" and "2nd", or "3 years" and "10+ years", serve well as categories.
    is_quantity = distinct > FEW_VALUES and 10 * words.sum() <= filled
    is_quantity &= len(found) <= _MOST_UNITS and "th" not in found
    if 2 * uses.total() > filled and (is_quantity or (len(found) == 1 and not words.any())):
        return tuple(found)
    return tuple(filter(_is_symbol, found))[:1]
