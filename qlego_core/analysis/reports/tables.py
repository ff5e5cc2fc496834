"""A table that is shown in a page and saved for a spreadsheet and for a paper."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real

from qlego_core._util.spreadsheet import csv_text

UNDEFINED = "–"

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
    | {"`": r"\textasciigrave{}"}
    | {chr(code): " " for code in (*range(32), *range(127, 160))}
)


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files.

    A float is shown in `float_format` and saved in full in CSV. None is shown as a dash, and is
    an empty cell in CSV. Give labels and ids as text, so that they are never rounded.
    `fixed_width` is the number of a column whose letters should line up, such as DNA. A page
    shows only the first `most_shown` rows.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    float_format: str = "z.3f"
    fixed_width: int | None = None
    most_shown: int | None = None

    def cells(self) -> list[list[str]]:
        """The rows as they are shown."""
        return [[self._shown(value) for value in row] for row in self.rows]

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
            " & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.cells())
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

    def _shown(self, value: object) -> str:
        if value is None:
            return UNDEFINED
        return format(value, self.float_format) if isinstance(value, float) else str(value)


def latex_text(text: str) -> str:
    """`text` as LaTeX sets it unchanged, with a minus sign for a negative number."""
    return re.sub("-(?=-)", "-{}", _SIGN.sub("−", text).translate(_LATEX))


def _is_numeric(value: object) -> bool:
    return value is None or isinstance(value, Real) or bool(_NUMERIC.fullmatch(str(value)))
