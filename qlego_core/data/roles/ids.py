"""The columns that name a table's rows, and so are never features."""

import re

import pandas as pd

from qlego_core.data.spellings import meaning
from qlego_core.data.tabular.frames import origin, text
from qlego_core.data.words import ID_NAMES, is_phrase, name_key

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(uu)?id|id[ _.-].*|(sample|row|seq|patient|subject|image)id|unnamed: \d+)"
    r"|.*[a-z]I[dD]"
)
_TEXT_NAMES = ("text", "sentence")
_COUNTER_ROWS = 20  # with fewer rows, 1, 2, 3 and so on could be measurements


def id_columns(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """Those of `names` that identify a row rather than describe it."""
    first = frame.columns[0]

    def is_id(name: str) -> bool:
        sure = _ID_NAME.fullmatch(name)
        likely = name_key(name) in ID_NAMES or name[-2:].lower() == "id"
        if not (sure or likely or name == first) or name_key(name) in _TEXT_NAMES:
            return False
        cells = text(frame[name])
        values = [meaning(cell) for cell in cells[:200]]
        if any(isinstance(value, float) for value in values):
            return False  # a drain current Id, or a refractive index
        if sure or len(set(cells)) < len(cells):
            return bool(sure)
        counts_up = values in (list(range(len(values))), list(range(1, len(values) + 1)))
        is_counter = counts_up and origin(frame).in_file and len(cells) >= _COUNTER_ROWS
        if likely and name_key(name) not in ID_NAMES and not isinstance(values[0], str):
            likely = len(cells) >= _COUNTER_ROWS  # PASSENGERID, and seldom lipid
        return likely or (frame.shape[1] > 1 and (is_counter or all(map(_is_code, values))))

    return [name for name in names if is_id(name)]


def _is_code(value: object) -> bool:
    """Such as S01, chr1:100 or a person's name, and unlike 12 mm, a date or a sentence."""
    if not (isinstance(value, str) and value[:1].isalpha()):
        return False
    return value.count(" ") < 4 if " " in value else len(value) < 5 or not is_phrase(value)


def best_id(frame: pd.DataFrame, ids: list[str]) -> str | None:
    """Of several, such as a fold's and an event's, the one that tells most rows apart."""
    ids = sorted(ids, key=lambda name: (name_key(name) != "id", name == frame.columns[0]))
    return max(ids, key=lambda name: frame[name].nunique(), default=None)
