"""The test samples that the model got most wrong."""

from dataclasses import replace

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.page import Element, Gallery
from qlego_core.analysis.reports.tables import Table
from qlego_core.data.kinds import kind_of
from qlego_core.data.schema import Schema
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Dataset
from qlego_core.training.objectives import Objective

_MOST_SHOWN = 18
_COLUMNS_SHOWN = 5


def mistake_elements(
    objective: Objective, tested: Part, outputs: Floats, schema: Schema, samples: Dataset | None
) -> list[Element]:
    """`samples` are the raw samples of `tested`, in its order."""
    found = objective.mistakes(outputs, tested.y, _MOST_SHOWN)
    if not len(found.samples):
        return [found.summary]
    header = ["id", *found.header]
    rows = [[str(tested.ids[n]), *row] for n, row in zip(found.samples, found.rows, strict=True)]
    table = Table(found.name, found.caption, header, rows, float_format=objective.score_format)
    if samples is None:
        return [found.summary, table]
    kind = kind_of(schema.kind)
    # One at a time, since a sample may be a large image.
    shown = [
        schema.shown_cells(x, _COLUMNS_SHOWN) if schema.kind == "table" else kind.shown(x)
        for x in (samples.x[row][0] for row in found.samples[:, None])
    ]
    if pictures := [each for each in shown if isinstance(each, bytes)]:
        lines = (
            [name, *(f"{what}: {cell}" for what, cell in zip(found.header, cells, strict=True))]
            for name, *cells in table.cells()
        )
        return [found.summary, Gallery(list(zip(pictures, lines, strict=True)), table)]
    contents = [each for each in shown if isinstance(each, dict)]
    rows = [[*row, *content.values()] for row, content in zip(rows, contents, strict=True)]
    aligned = len(header) if kind.fixed_width else None
    table = replace(table, header=[*header, *contents[0]], rows=rows, fixed_width=aligned)
    return [found.summary, table]
