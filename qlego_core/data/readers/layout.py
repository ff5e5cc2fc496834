"""Finding the table among a file's cells: its header and its rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.spellings import meaning
from qlego_core.data.tabular.frames import TEXT, make_frame
from qlego_core.data.words import BLANKS, count, is_phrase, name_key, quoted, rows, tidy

TOP = 60  # rows searched for the delimiter and the header
_EDGE = 200  # columns searched at each side
_FEW_NUMBERS = 20  # Among more, a wavelength in the header may recur by chance.
_CHUNK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Stripped cells end to end. `at` is (rows, columns) of places in them, where 0 is a blank."""

    cells: pa.Array
    at: Ints
    widths: Ints

    @classmethod
    def of(cls, lines: Iterable[Sequence[str]], source: str) -> Grid:
        chunks, waiting, sizes = [], [""], []
        for line in lines:
            waiting += line
            sizes.append(len(line))
            if len(waiting) > _CHUNK_CELLS:
                chunks.append(_stripped(waiting))
                waiting = []
        cells, widths = pa.concat_arrays([*chunks, _stripped(waiting)]), np.array(sizes, int)
        shape = (len(widths), int(widths.max(initial=0)))
        files.check_size(source, 8 * shape[0] * shape[1])
        at = np.zeros(shape, np.int64)
        is_filled = pc.binary_length(cells).to_numpy()[1:] > 0
        at[np.arange(shape[1]) < widths[:, None]] = np.arange(1, len(cells)) * is_filled
        return cls(cells, at, widths)

    def __getitem__(self, places: Ints) -> Array:
        found: Array = self.cells.take(places.ravel()).to_numpy(zero_copy_only=False)
        return found.reshape(places.shape)


def _stripped(texts: list[str]) -> pa.Array:
    cells = pc.utf8_trim_whitespace(pc.utf8_trim(pa.array(texts, TEXT), "\0"))
    if not pc.any(pc.ends_with(cells, "'")).as_py():
        return cells
    # Weka quotes 'so', and pandas writes the bytes that SciPy reads from Weka's files b'so'.
    return pc.replace_substring_regex(cells, r"^b?' *([^']*?) *'$", r"\1")


def best_sheet(
    source: str, sheets: Mapping[str, Iterable[Sequence[str]]], keys: set[str], progress: Progress
) -> Grid:
    """The largest of those that have one of the names in `keys`, or else of all."""
    grids = {name: Grid.of(rows, source) for name, rows in sheets.items()}
    if not (grids := {name: grid for name, grid in grids.items() if grid.at.any()}):
        raise QlegoError(f"{source} has no cells with values.")
    named = [name for name, g in grids.items() if _has_name(g[g.at[:TOP]].ravel(), keys)]
    best = max(named or grids, key=lambda name: grids[name].at.size)
    if others := [name for name in grids if name != best]:
        tell = progress.warn if len(named) > 1 else progress.note
        tell(f"{source}: read the sheet {best!r} and skipped {quoted(others)}.")
    return grids[best]


def find_table(
    source: str, grid: Grid, delimiter: str | None, keys: set[str], progress: Progress
) -> pd.DataFrame:
    """`keys` are the names that mark a row as the header."""
    kept: Ints = np.flatnonzero(grid.at.any(axis=1))
    if not len(kept):
        raise QlegoError(f"{source} has no cells with values.")
    top = grid.at[kept[:TOP]]
    top = top if top.shape[1] < 2 * _EDGE else np.delete(top, slice(_EDGE, -_EDGE), axis=1)
    if start := _first_row(grid[top], keys):
        progress.note(f"{source}: skipped {rows((kept[:start] + 1).tolist())}, above the table.")
    kept = kept[start:]
    if delimiter not in (",", None) and _lacks_first_name(grid, kept):
        grid.at[kept[0]] = np.roll(grid.at[kept[0]], 1)
        grid.widths[kept[0]] += 1
    if delimiter is not None:
        kept = _regular_rows(source, grid, kept, progress)
    at = grid.at[kept].T
    at = at if (used := at.any(axis=1)).all() else at[used]
    again = _repeats_of_first_row(grid, at)
    if not _is_header(grid, at[:, :2000][:, ~again[:2000]], keys):
        progress.note(f"{source} has no header, so its columns are called 1, 2 and so on.")
        return make_frame(source, None, list(map(grid.cells.take, at)), kept + 1)
    if again.any():
        progress.note(f"{source}: skipped the header again in {rows((kept[again] + 1).tolist())}.")
        at, kept = at[:, ~again], kept[~again]
    # numpy.savetxt starts its header with "# ", and pandas leaves its index column unnamed.
    names = [tidy(name).removeprefix("# ") for name in grid[at[:, 0]]]
    names[0] = names[0] or "Unnamed: 0"
    if unnamed := [place + 1 for place, name in enumerate(names) if not name]:
        progress.warn(
            f"{source}: skipped column {quoted(unnamed)}, with values but no name in the header "
            f"(row {kept[0] + 1})."
        )
    columns = [grid.cells.take(places[1:]) for name, places in zip(names, at, strict=True) if name]
    return make_frame(source, list(filter(None, names)), columns, kept[1:] + 1)


def _repeats_of_first_row(grid: Grid, columns: Ints) -> Array:
    """Files joined end to end have their header again. A lone column may hold its own name."""
    again = np.arange(columns.shape[1]) > (0 if len(columns) > 1 else columns.shape[1])
    for places in columns[:_EDGE]:
        cells = grid.cells.take(places[again])
        again[again] = pc.equal(cells, grid.cells[places[0]]).to_numpy(zero_copy_only=False)
    return again


def _has_name(cells: Iterable[str], keys: set[str]) -> bool:
    return any(name_key(cell) in keys for cell in cells)


def _first_row(top: Array, keys: set[str]) -> int:
    """Where the table starts: titles and export details above it fill fewer of its columns."""
    filled = top != ""
    used = filled[len(top) // 2 :].mean(axis=0) >= 0.5
    counts = filled[:, used].sum(axis=1)
    # One cell is a title, unless it follows the blank that pandas gives its index column.
    enough = (counts >= min(2, used.sum())) | ~filled[:, used.argmax()]
    full = np.flatnonzero(enough & (counts >= max(1, used.sum() - 1))).tolist() or [0]
    if used.sum() == 1:
        full = full[:3]  # further down, a line that says "No" is a text
    # A name is one that stands once in its column: "Y" can be a header, or the answer yes.
    for row in sorted(full, key=lambda row: -counts[row] - (not filled[row, used.argmax()])):
        once = (top == top[row]).sum(axis=0) == 1
        if _has_name(top[row, once], keys) and once[filled[row]].mean() > 0.5:
            return int(row)
    return int(full[0])


def _lacks_first_name(grid: Grid, kept: Ints) -> bool:
    """R's write.table gives the rows' names no heading, nor even an empty one."""
    header, body = kept[0], kept[1:]
    is_short = len(body) > 1 and (grid.widths[body] == grid.widths[header] + 1).all()
    is_full = is_short and grid.at[body, grid.widths[header]].any()
    return bool(is_full) and len(set(grid[grid.at[body, 0]])) == len(body)


def _regular_rows(source: str, grid: Grid, kept: Ints, progress: Progress) -> Ints:
    """Refuse a row with too few or too many fields, since its values may be in wrong columns."""
    widths, last = grid.widths[kept], int(np.flatnonzero(grid.at[kept[0]])[-1]) + 1
    firsts = grid.cells.take(grid.at[kept, 0])
    remark = np.asarray(pc.match_substring_regex(firsts, "^(#|```)" if last > 1 else "^```"))
    remark = remark & (widths < max(2, last))
    for row in range(len(kept) - 1, 0, -1):  # footnotes, such as the source of the figures
        if last < 3 or widths[row] > 1 or not is_phrase(firsts[row].as_py()):
            break
        remark[row] = True
    spills = grid.at[kept, widths[0] :].any(axis=1)
    if len(odd := np.flatnonzero(((widths < last) | spills) & ~remark)):
        raise QlegoError(
            f"{source}, row {kept[odd[0]] + 1} has {count(widths[odd[0]], 'field')}, but row "
            f"{kept[0] + 1} has {widths[0]}. Give every column a name and every row all of its "
            "fields, and put quotation marks around a value that contains the separator."
        )
    if remark.all():
        raise QlegoError(f"{source} has no rows of data.")
    if remark.any():
        progress.note(f"{source}: skipped comments in {rows((kept[remark] + 1).tolist())}.")
    return np.asarray(kept[~remark])


def _is_header(grid: Grid, columns: Ints, keys: set[str]) -> bool:
    """Whether the first row is names. Names can be numbers, such as a spectrum's wavelengths."""
    first = grid[columns[:, 0]].tolist()
    if len(first) > 2 and first == [str(number) for number in range(len(first))]:
        return True
    # A first cell that recurs in its column is a value, and a new one above categories is a name.
    names = values = 0
    is_like_data = False
    for name, places in zip(first, columns, strict=True):
        seen = set(below := grid[places[1:]])
        if name in BLANKS[1:] or not isinstance(meaning(name), str):
            is_like_data = True
            values += name in seen and len(seen) <= _FEW_NUMBERS
        elif name and name in seen:
            values += 1
        elif not name or name_key(name) in keys or _all_numbers(below):
            return True
        elif _is_like(name, below[:200].tolist()):
            is_like_data = True
        else:
            names += 2 * len(seen) <= len(below)
    return names > values or not (values or is_like_data)


def _is_like(cell: str, below: list[str]) -> bool:
    """Whether it is a sentence above sentences, or a long code in the alphabet of those below."""
    if 2 * sum(map(is_phrase, below)) > len(below):
        return is_phrase(cell) and (len(cell.split()) != 2 or cell[-1] in ".!?")
    return len(cell) >= 12 and set(cell) <= set("".join(below))


def _all_numbers(cells: Array) -> bool:
    top = [cell for cell in cells[:20] if cell not in BLANKS]
    return (bool(top) or not len(cells)) and not any(isinstance(meaning(c), str) for c in top)
