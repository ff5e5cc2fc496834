"""The test samples that the model got wrong, most confident first."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.special import softmax

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.page import Element, Gallery
from qlego_core.analysis.reports.tables import Table
from qlego_core.data.dna.onehot import BASES
from qlego_core.data.schema import Column, Schema
from qlego_core.features.extraction import Part
from qlego_core.protocols.dataset import Dataset

_MOST_SHOWN = 18
_MOST_COLUMNS = 5
_MOST_BASES = 120
_THUMBNAIL = 160


def mistake_elements(
    tested: Part, logits: Floats, schema: Schema, samples: Dataset | None
) -> list[Element]:
    """`samples` are the raw samples of `tested`, in its order."""
    probabilities = softmax(logits.astype(np.float64), axis=1)
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    wrong = np.flatnonzero(predicted != tested.y)
    if not len(wrong):
        return [f"None of the {len(tested):,} test samples was misclassified."]
    shown = wrong[np.argsort(-confidence[wrong], kind="stable")][:_MOST_SHOWN]
    labels = [str(label) for label in schema.labels]
    header = ["id", "true class", "predicted", "probability"]
    rows: list[list[object]] = [
        [str(tested.ids[n]), labels[tested.y[n]], labels[predicted[n]], float(confidence[n])]
        for n in shown
    ]
    count = (
        f"{len(wrong):,} of the {len(tested):,} test samples were misclassified. In a confident "
        "mistake, it may be the label that is wrong."
    )
    which = "The mistakes" if len(shown) == len(wrong) else f"The first {len(shown)} mistakes"
    caption = f"{which}, by the probability given to the predicted class."
    table = Table("misclassified", caption, header, rows)
    if samples is None:
        return [count, table]
    # One at a time, since a sample may be a large image.
    raw = (samples.x[row][0] for row in shown[:, None])
    if samples.kind == "image":
        lines = ([f"{r[0]}", f"true: {r[1]}", f"predicted: {r[2]} ({r[3]:.0%})"] for r in rows)
        return [count, Gallery(list(zip(map(_thumbnail, raw), lines, strict=True)), table)]
    contents = [_contents(sample, schema) for sample in raw]
    rows = [[*row, *content.values()] for row, content in zip(rows, contents, strict=True)]
    bases = len(header) if schema.kind == "sequence" else None
    return [count, replace(table, header=[*header, *contents[0]], rows=rows, fixed_width=bases)]


def _thumbnail(sample: Floats) -> bytes:
    """A PNG, stretched from the sample's least value to its greatest."""
    low, high = float(sample.min()), float(sample.max())
    pixels = ((sample / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1))).round().astype(np.uint8)
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    image.save(png, format="png")
    return png.getvalue()


def _contents(sample: Floats, schema: Schema) -> dict[str, str]:
    """The start of a sequence, or the first columns of a row as the model got them."""
    if schema.kind == "sequence":
        bases = "".join(BASES[p.argmax()] if p.max() == 1 else "N" for p in sample if p.any())
        return {"sequence": bases[:_MOST_BASES] + "…" * (len(bases) > _MOST_BASES)}
    unnamed = (Column(name=f"x{n}", fill=0) for n in range(min(len(sample), _MOST_COLUMNS)))
    contents, start = {}, 0
    for column in schema.columns[:_MOST_COLUMNS] or unnamed:
        values = sample[start : start + len(column.categories or [None])]
        start += len(values)
        if column.categories is None:
            contents[column.name] = f"{values[0]:.6g}"
        else:
            contents[column.name] = column.categories[values.argmax()] if values.any() else ""
    return contents
