"""The `ttn` feature block."""

import math
from typing import TYPE_CHECKING, Literal

import numpy as np
import quimb.tensor as qtn
import torch
from numpy.typing import NDArray

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError, setting
from qlego_ttn.images import LONGEST_SIDE, SlidingImage
from qlego_ttn.layout import Design, Layout
from qlego_ttn.matrix import Matrix
from qlego_ttn.motifs import Motifs
from qlego_ttn.sequences import SlidingSequence
from qlego_ttn.training import train

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATE_VERSION = 2  # Only the motifs layout needs it. The others are still written in format 1.
MAX_FITTED_BASES = 10_000

_MOTIFS, _MOST_FULL_BOND, _LOGOS = 128, 64, 6
_VALUES_AT_ONCE = 20_000  # The intermediate results of this much input stay in the processor cache.


class TensorTrain(FeatureBlock):
    """Features are (layout(samples) - centre) * gain."""

    pretrainable = True

    _layout: Layout
    _centre: torch.Tensor
    _gain: torch.Tensor

    def __init__(
        self,
        layout: Literal["sliding", "matrix", "motifs"] | None = None,
        bond: int | None = None,
        window: int | None = None,
        width: int | None = None,
        steps: int | None = None,
    ) -> None:
        self._layout_name = layout
        self._bond = bond
        self._window = window
        self._width = width
        self._steps = steps

    def fit(self, data: Dataset, context: FitContext) -> None:
        classes, y = np.unique(() if data.y is None else data.y, return_inverse=True)
        if len(classes) < 2:
            raise QlegoError(
                "ttn learns from labels, and these samples have no more than one class. Give two "
                f"or more; for DNA positives alone, add {setting('negatives', 'shuffle')}."
            )
        layout = _build(self._design(data, classes.tolist()))
        self._centre, self._gain = train(layout, data, y, self._steps or layout.steps, context)
        self._layout = layout.requires_grad_(False)

    def transform(self, x: NDArray[np.floating]) -> NDArray[np.floating]:
        rows = max(1, _VALUES_AT_ONCE // math.prod(x.shape[1:]))
        chunks = torch.split(torch.tensor(x, dtype=torch.float32), rows)
        features = torch.cat([self._layout(chunk) for chunk in chunks])
        return ((features - self._centre) * self._gain).numpy()

    def network(self) -> qtn.TensorNetwork:
        """A copy of the cores as a quimb network of numpy arrays, to draw, contract or compress."""
        network = self._layout.network()
        network.apply_to_arrays(lambda core: core.numpy().copy())
        return network

    def figures(self) -> dict[str, "Figure"]:
        layout = self._layout
        if not isinstance(layout, Motifs):
            return {}
        from qlego_ttn.logos import logos

        shown = layout.chosen[: min(_LOGOS, layout.design.bond)]
        classes = [layout.design.classes[n] for n in layout.evidence[shown].argmax(dim=1).tolist()]
        titles = [f"{n}. for class {name[:24]}" for n, name in enumerate(classes, start=1)]
        caption = (
            f"The {len(shown)} most useful unlike motifs of the {layout.design.bond} that ttn "
            "learnt, each with the class that it is evidence for. A logo is drawn from the motif's "
            "best matches, on either strand, in a sample of the sequences that ttn was trained on."
        )
        return {caption: logos(layout.sites[: len(shown)].numpy(), titles)}

    def state(self) -> BlockState:
        tensors = {**self._layout.state_dict(), "output.centre": self._centre}
        tensors["output.gain"] = self._gain
        design = self._layout.design.model_dump(mode="json", exclude_defaults=True)
        version = STATE_VERSION if isinstance(self._layout, Motifs) else 1
        meta = {"version": version, "design": design}
        return BlockState({name: tensor.numpy() for name, tensor in tensors.items()}, meta)

    def restore(self, state: BlockState) -> None:
        if (version := state.meta.get("version")) not in (1, STATE_VERSION):
            raise QlegoError(
                f"This ttn block was saved in format {version}, and the plugin reads formats up "
                f"to {STATE_VERSION}. Upgrade the plugin."
            )
        tensors = {name: torch.tensor(array) for name, array in state.arrays.items()}
        try:
            design = Design.model_validate(state.meta["design"])
            # Nothing is allocated until the sizes that the state claims match the arrays it holds.
            with torch.device("meta"):
                layout = _build(design)
            centre, gain = (
                tensors.pop(name).view(layout.outputs) for name in ("output.centre", "output.gain")
            )
            layout.load_state_dict(tensors, assign=True)
            if isinstance(layout, Motifs):
                layout.floor[layout.chosen]  # it must name motifs that are there
        except (KeyError, IndexError, ValueError, RuntimeError) as error:
            raise QlegoError("The saved ttn block is damaged. Pre-train it again.") from error
        self._layout, self._centre, self._gain = layout.requires_grad_(False), centre, gain

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._layout.parameters())

    def _design(self, data: Dataset, classes: list[int]) -> Design:
        layout = self._layout_name or self._default_layout(data.kind)
        if layout == "motifs" and data.kind != "sequence":
            raise QlegoError(f"{setting('feature.layout', layout)} is for DNA. Leave it out.")
        if layout != "motifs" and (self._bond or 0) > _MOST_FULL_BOND:
            raise QlegoError(
                f"{setting('feature.bond', self._bond)} is too large for the {layout} layout. Give "
                f"{_MOST_FULL_BOND} or less."
            )
        if layout == "matrix" and self._window is not None:
            raise QlegoError(
                f"{setting('feature.window', self._window)}: the matrix layout has no window. "
                "Leave it out."
            )
        window = self._sliding_window(data) if layout != "matrix" else None
        bond = _MOTIFS if layout == "motifs" else 16 if window and data.kind == "sequence" else 8
        names = tuple(str(data.labels[n] if data.labels else n) for n in classes)
        return Design(
            kind=data.kind,
            shape=data.x.shape[1:],
            bond=self._bond or bond,
            window=window,
            width=self._width or max(16, len(classes)),
            classes=names if layout == "motifs" else (),
        )

    def _default_layout(self, kind: str) -> str:
        # A bond that suits full cores would make a poor bank of motifs.
        if kind == "sequence" and self._bond is None:
            return "motifs"
        return "matrix" if kind == "table" else "sliding"

    def _sliding_window(self, data: Dataset) -> int:
        if data.kind == "table":
            raise QlegoError(
                f"{setting('feature.layout', 'sliding')} needs images or sequences: a table's "
                f"columns have no neighbours. Use {setting('feature.layout', 'matrix')}."
            )
        if data.kind == "image":
            default, room = 7, min(*data.x.shape[2:], LONGEST_SIDE)
        else:
            default, room = 10, data.x.shape[1]
            if room > MAX_FITTED_BASES:
                raise QlegoError(
                    f"ttn trains on sequences of up to {MAX_FITTED_BASES:,} bases, and the longest "
                    f"here has {room:,}. Cut them to the region around each site."
                )
        if self._window is not None and self._window > room:
            raise QlegoError(
                f"{setting('feature.window', self._window)} is larger than these samples. Give "
                f"{room} or less."
            )
        return self._window or min(default, room)


def _build(design: Design) -> Layout:
    if design.window is None:
        return Matrix(design)
    if design.classes:
        return Motifs(design, design.window, len(design.classes))
    sliding = SlidingImage if design.kind == "image" else SlidingSequence
    return sliding(design, design.window)
