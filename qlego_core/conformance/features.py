"""The rules for feature blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import parse_state, state_bytes, state_digest
from qlego_core._util.wording import setting
from qlego_core.conformance.options import option_rules
from qlego_core.conformance.subject import (
    Rule,
    Subject,
    generators_untouched,
    require,
    require_close,
)
from qlego_core.features.weights import fit_feature, make_feature
from qlego_core.protocols.dataset import Dataset, as_objects, fingerprint
from qlego_core.protocols.feature import BlockState, FeatureBlock, FitContext
from qlego_core.registry.records import DATA_KINDS, DataKind

_CONTEXT = FitContext(width=4, seed=1)
_SAMPLES, _TRIED = 48, 6


@dataclass(frozen=True, eq=False)
class _FittedBlock:
    """A block fitted on one kind of data, with the state that fitting left it in."""

    block: FeatureBlock
    data: Dataset
    digest: str

    @property
    def x(self) -> Floats:
        return next(self.data.batches(_TRIED))

    def features(self) -> Floats:
        return np.asarray(self.block.transform(self.x))


class FeatureSubject(Subject):
    def rules(self) -> list[Rule]:
        block = self.make()
        if self.data is not None:
            make_feature(self.block, self.given, self.data.kind)
        fits_as_it_is = block.options["projection"] == "none"
        return [
            gives_a_row_of_finite_features_for_each_sample,
            gives_the_same_features_alone_or_in_a_batch,
            stays_frozen,
            leaves_its_input_unchanged,
            gives_one_result_for_one_seed,
            comes_back_from_its_saved_state,
            *([has_a_width_of_its_own] if block.instance.pretrainable else []),
            *([fits_the_encoder_without_a_projection] if fits_as_it_is else []),
            *option_rules(self),
        ]

    def behaviour(self) -> Iterator[str]:
        for fitted in self.fits():
            yield fitted.digest + state_digest(BlockState({"features": fitted.features()}))

    def fits(self) -> Iterator[_FittedBlock]:
        """The block fitted on each kind of data that it takes. The rules share these fits."""
        for index, data in enumerate(self._datasets):
            if index == len(self._fitted):
                self._fitted.append(self.fit(data))
            yield self._fitted[index]

    def fit(self, data: Dataset, context: FitContext = _CONTEXT) -> _FittedBlock:
        block = make_feature(self.block, self.given, data.kind)
        if block.options.get("weights"):
            fit_feature(block, data, context, None)
        else:  # Not through the cache, which would hide a fit that doesn't repeat.
            block.instance.fit(data, context)
        return _FittedBlock(block.instance, data, state_digest(block.instance.state()))

    @cached_property
    def _fitted(self) -> list[_FittedBlock]:
        return []

    @cached_property
    def _datasets(self) -> list[Dataset]:
        if self.data is not None:
            return [self.data.take(np.random.RandomState(0).permutation(len(self.data))[:_SAMPLES])]
        packaged = isinstance(self.block, str)
        kinds = registry.find("feature", self.name).inputs if packaged else ("table",)
        if not (known := [kind for kind in kinds if kind in (*DATA_KINDS, *_SAMPLE_MAKERS)]):
            raise QlegoError(f"{self.name} takes {kinds[0]} data: give some as {setting('data')}.")
        return [_generated(kind) for kind in known]


def gives_a_row_of_finite_features_for_each_sample(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        features = fitted.block.transform(fitted.x)
        shape, kind = np.shape(features), fitted.data.kind
        require(
            isinstance(features, np.ndarray) and len(shape) == 2 and shape[0] == len(fitted.x),
            f"For {len(fitted.x)} {kind} samples it gave a {type(features).__name__} of shape "
            f"{shape}, not an array (samples, features).",
        )
        require(np.isfinite(features).all(), f"It gave NaN or infinity for {kind} data.")
        require(np.ptp(features, axis=0).any(), f"It gave every {kind} sample the same features.")


def gives_the_same_features_alone_or_in_a_batch(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        together, x = fitted.features(), fitted.x
        for rows in ([0], [len(x) - 1, 0]):
            what = f"The {fitted.data.kind} samples {rows}, without the rest of their batch"
            alone = fitted.block.transform(x[rows])
            require_close(alone, together[rows], what)


def stays_frozen(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        first = fitted.features()
        fitted.block.transform(fitted.x[::-1] if fitted.x.ndim == 1 else fitted.x[::-1] * 0.5)
        require(
            state_digest(fitted.block.state()) == fitted.digest,
            "`transform` changed its state. Fit only in `fit`, and put torch modules in eval mode.",
        )
        require_close(fitted.features(), first, "The same batch, given again")


def leaves_its_input_unchanged(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        x = fitted.x
        before = fingerprint(x)
        fitted.block.transform(x)
        require(fingerprint(x) == before, "`transform` wrote into its argument. Work on a copy.")


def gives_one_result_for_one_seed(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        with generators_untouched():
            again = subject.fit(fitted.data)
        require(
            again.digest == fitted.digest,
            f"Two fits on the same {fitted.data.kind} data with one seed gave different states.",
        )
        require_close(again.features(), fitted.features(), "A second fit")


def comes_back_from_its_saved_state(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        restored = make_feature(subject.block, subject.given, fitted.data.kind).instance
        state = fitted.block.state()
        restored.restore(parse_state(state_bytes(state), Path("its state")))
        require(
            state_digest(restored.state()) == state_digest(state),
            "`restore` gave it another state.",
        )
        require_close(restored.transform(fitted.x), fitted.features(), "Once restored")


def has_a_width_of_its_own(subject: FeatureSubject) -> None:
    fitted = next(subject.fits())
    wider = subject.fit(fitted.data, replace(_CONTEXT, width=2 * _CONTEXT.width))
    require(
        wider.features().shape == fitted.features().shape,
        "It is pretrainable, so its width must not follow FitContext.width.",
    )


def fits_the_encoder_without_a_projection(subject: FeatureSubject) -> None:
    for fitted in subject.fits():
        width = fitted.features().shape[1]
        require(
            width <= _CONTEXT.width,
            f'Its projection is "none", but it gave {width} features to an encoder that takes '
            f"{_CONTEXT.width}.",
        )


def _text(random: np.random.RandomState, label: int) -> str:
    words = ("the card was late again", "my train is on time")[label].split()
    return " ".join(random.choice(words, random.randint(2, 30)))


def _clip(random: np.random.RandomState, label: int) -> tuple[Floats, int]:
    phase = np.arange(random.randint(2000, 8000)) * random.uniform(0.1, 0.2) * (1 + label)
    return np.sin(phase, dtype=np.float32) / 2, 8000


_SAMPLE_MAKERS = {"text": _text, "audio": _clip}


def _generated(kind: DataKind) -> Dataset:
    """Two classes that differ a little, in columns or pixels of unlike sizes."""
    random = np.random.RandomState(0)
    y = np.arange(_SAMPLES) % 2
    if kind in _SAMPLE_MAKERS:
        samples = as_objects([_SAMPLE_MAKERS[kind](random, label) for label in y.tolist()])
        return Dataset(kind=kind, x=samples, y=y, labels=(0, 1))
    if kind == "sequence":
        bases = random.randint(4, size=(_SAMPLES, 40))
        bases[y == 1, 10:16] = [0, 2, 2, 3, 1, 0]
        x = np.eye(4)[bases]
    else:
        shape = (12,) if kind == "table" else (1, 32, 32)
        x = random.standard_normal((_SAMPLES, *shape))
        x[y == 1] += random.standard_normal(shape)
        x = 1 + x * random.uniform(0.5, 3, shape)
    return Dataset(kind=kind, x=x.astype(np.float32), y=y, labels=(0, 1))
