"""What the data tests share: reading with a record of what was said, and writing small files."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from PIL import Image

from qlego_core import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import naming_flags
from qlego_core.data.reading import read, read_like
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import split


@dataclass
class Said(Progress):
    notes: str = ""
    warnings: list = field(default_factory=list)

    def note(self, text):
        self.notes += text + "\n"

    def warn(self, text):
        self.warnings.append(text)

    def warned(self, *words):
        return any(all(word in text for word in words) for text in self.warnings)


def spec(data, **flags):
    return DataSpec(data=str(data), **{name: str(value) for name, value in flags.items()})


def load(data, said=None, seed=0, **flags):
    said = said or Said()
    return split(read(spec(data, **flags), seed, said), seed, said)


def load_like(data, trained, said=None, labelled=False, **flags):
    return read_like(spec(data, **flags), trained.schema, 0, said or Said(), labelled=labelled)


def refusal(data, **flags):
    with pytest.raises(QlegoError) as caught, naming_flags():
        load(data, **flags)
    return str(caught.value)


def values(data):
    return np.concatenate(list(data.batches()))


def labels(data):
    return [data.labels[place] for place in data.y]


def assert_same(found, clean):
    assert found.schema.labels == clean.schema.labels
    assert found.data.y.tolist() == clean.data.y.tolist()
    assert found.test.tolist() == clean.test.tolist()
    np.testing.assert_array_equal(values(found.data), values(clean.data))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def image_folder(folder, classes=("double", "single"), each=5, shape=(6, 8), seed=0):
    rng = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            pixels = rng.integers(0, 256, shape, dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{name}{number}.png")
    return folder
