"""A table that is shown in a page and saved for a spreadsheet and for a paper."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real

from qlego_core._util.spreadsheet import csv_text

UNDEFINED = "–"
_DIGIT_SPACE = "\N{FIGURE SPACE}"

# Signed numbers, percentages and intervals of them, as in "-1", "2.5%" and "0.91 to 0.95".
_NUMERIC = re.compile(r"([-+−±<>≤≥%,.()\[\]\s]|\d|(?<=\d)e|\bto\b)+")
_SIGN = re.compile(r"(?<![\w-])-(?=\.?\d)")
# pdfLaTeX has Greek in mathematics only, and lacks the letters that look like Latin ones.
_GREEK = {
    letter: "\\" + (name.capitalize() if letter.isupper() else name)
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}
_MATHS = _GREEK | {
    "√": r"\surd",
    "≤": r"\leq",
    "≥": r"\geq",
    "⟨": r"\langle",
    "⟩": r"\rangle",
    "−": "-",
    "<": "<",
    ">": ">",
    "|": "|",
}
_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "#$%&_{}"}
    # At the start of a row, these would be read as arguments of the \\ before them.
    | {symbol: f"{{{symbol}}}" for symbol in "[*"}
    | {symbol: f"${command}$" for symbol, command in _MATHS.items()}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"`": r"\textasciigrave{}", _DIGIT_SPACE: r"\phantom{0}"}
    | {chr(code): " " for code in (*range(32), *range(127, 160))}
)


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files.

    A float is saved in full in CSV, and shown in `float_format`. If that counts significant digits,
    each column takes the decimals that its numbers need, so that they line up. None is shown as a
    dash, and is an empty cell in CSV. Give labels and ids as text, so that they are never rounded.
    `fixed_width` is the number of a column whose letters should line up, such as DNA. A page
    shows only the first `most_shown` rows. `words` has what to show in place of some names.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    float_format: str = "z.3f"
    fixed_width: int | None = None
    most_shown: int | None = None
    words: Mapping[str, str] = field(default_factory=dict)

    def cells(self) -> list[list[str]]:
        """The rows as text."""
        columns = []
        for values in zip(*self.rows, strict=True):
            form = self.float_format
            if form.endswith("g"):
                form = fixed_format([value for value in values if isinstance(value, float)])
            columns.append([self._shown(value, form) for value in values])
        return [list(row) for row in zip(*columns, strict=True)]

    def typeset(self) -> list[list[str]]:
        """The same for a page or a paper: with minus signs, and both ends of intervals in line."""
        rows = self.cells()
        for column in (number for number, numeric in enumerate(self.numeric_columns()) if numeric):
            ends = [_SIGN.sub("−", row[column]).partition(" to ") for row in rows]
            width = max((len(high) for _, _, high in ends), default=0)
            for row, (low, to, high) in zip(rows, ends, strict=True):
                row[column] = low + to + high.rjust(width if to else 0, _DIGIT_SPACE)
        return rows

    def numeric_columns(self) -> list[bool]:
        """Which columns are set flush right. The first names the rows, so it never is."""
        return [
            column > 0 and all(_is_numeric(row[column]) for row in self.rows)
            for column in range(len(self.header))
        ]

    def csv(self) -> str:
        return csv_text(self.header, self.rows)

    def latex(self) -> str:
        """A tabular to input into a table environment."""
        columns = "".join("r" if numeric else "l" for numeric in self.numeric_columns())
        header, *body = (
            " & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.typeset())
        )
        lines = [
            f"% {' '.join(self.caption.split())}",
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def files(self) -> dict[str, bytes]:
        return {f"{self.name}.csv": self.csv().encode(), f"{self.name}.tex": self.latex().encode()}

    def _shown(self, value: object, form: str) -> str:
        if value is None:
            return UNDEFINED
        return format(value, form) if isinstance(value, float) else respelt(str(value), self.words)


def fixed_format(values: Iterable[float]) -> str:
    """One format that gives the largest four digits and, within reason, the smallest two."""
    sizes = [math.floor(math.log10(abs(v))) for v in values if v and math.isfinite(v)] or [0]
    if not -5 < max(sizes) < 9:
        return "z.3e"
    return f"z.{max(0, 3 - max(sizes), min(1 - min(sizes), 5 - max(sizes)))}f"


def respelt(text: str, words: Mapping[str, str]) -> str:
    """`text` with each key of `words` replaced by its value, the longest first."""
    if not words:
        return text
    names = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)({names})(?!\w)", lambda found: words[found[0]], text)


def likeness(text: str) -> str:
    """The text without its figures. Numbers in a quoted name stay."""
    return re.sub(r"(“.*?”|(?<!\w)'.*?')|-?\b\d[\d.,e-]*", lambda found: found[1] or "", text)


def latex_text(text: str) -> str:
    """`text` as LaTeX sets it unchanged, with a minus sign for a negative number."""
    return re.sub("-(?=-)", "-{}", _SIGN.sub("−", text).translate(_LATEX))


def _is_numeric(value: object) -> bool:
    return value is None or isinstance(value, Real) or bool(_NUMERIC.fullmatch(str(value)))
