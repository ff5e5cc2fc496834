"""Names and values as people type them, and the phrases that messages share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from qlego_core._util.wording import count as count

Split = Literal["train", "validation", "test"]

# Each in order of preference.
LABEL_NAMES = ("label", "labels", "class", "target", "targets", "bound", "y")
ID_NAMES = ("id", "ids", "name", "names", "filename", "file", "image", "sample", "index", "no", "#")
SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "eval": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
# Case matters, and "None" and "-" are left out: "Na", "None" and "-" can all be real classes.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "?")

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u2060\ufeff"))
# Two words, or four letters of a script that puts no spaces between words: Thai to Chinese.
_PHRASE = re.compile(
    r"[^\W\d]\W* +\S*[^\W\d]|[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{4}"
)


def tidy(text: str) -> str:
    """Text as it is shown: accents composed, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def fold(text: str, *, keep_case: bool = False) -> str:
    """Text as it is compared: also without case, full-width forms, quotes or a final stop."""
    folded = tidy(unicodedata.normalize("NFKC", text))
    folded = folded if keep_case else folded.casefold()
    if folded.endswith("'") and (inner := re.fullmatch(r"b?' *([^']+?) *'", folded)):
        folded = inner[1]
    return folded.rstrip(".") or folded


def is_phrase(text: str) -> bool:
    """Whether it is several words."""
    return bool(_PHRASE.search(text))


@lru_cache(maxsize=2**18)
def name_key(name: str) -> str:
    """A column's name as it is compared: spaces and underscores are alike, too."""
    return re.sub(r"[ _]+", "_", fold(name))


def matched_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str | None]:
    """Each of `wanted`, and the one of `names` that it matches."""
    exact = dict.fromkeys(names)
    keyed = {name_key(name): name for name in reversed(exact)}
    return {name: name if name in exact else keyed.get(name_key(name)) for name in wanted}


def find_name(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The one of `names` that matches the earliest of `wanted`."""
    matches = matched_names(wanted, names).values()
    return next((match for match in matches if match is not None), None)


def listed_names(given: str, names: Iterable[str]) -> dict[str, str | None]:
    """The same, of each name in a list with commas."""
    names = list(names)
    listed = [given] if find_name([given], names) else map(str.strip, given.split(","))
    return matched_names(filter(None, listed), names)


def split_in(name: str) -> tuple[Split | None, str]:
    """The split in a name such as seg_train, TestSet or test1, and the name's other letters."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?=(set|data)$))", " ", name)
    words = re.findall(r"[^\W\d_]+", spaced.lower())
    found = [word for word in words if word in SPLIT_NAMES]
    if len(found) != 1:
        return None, name
    return SPLIT_NAMES[found[0]], "".join(word for word in words if word not in found)


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few of `items`, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def quoted(items: Iterable[object], most: int = 5) -> str:
    return some([repr(item) for item in items], most)


def rows(numbers: Sequence[object]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {some(numbers)}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def column_name(name: str) -> str:
    return f"column {name} (counting from 1)" if name.isdigit() else f"the column {name!r}"
