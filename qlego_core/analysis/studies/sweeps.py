"""The score against each setting that a study varies, with bands."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qlego_core.analysis.reports.figures import (
    COLOURS,
    Plot,
    house_style,
    legend_below,
    new_figure,
    wrapped_label,
)
from qlego_core.analysis.reports.methods import noise_words, shots_words
from qlego_core.analysis.reports.tables import Table
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.results import Findings
from qlego_core.circuit.noise import Noise
from qlego_core.training.metrics import METRICS

# By setting, the figure's name and the label of its axis.
_AXES = {
    "noise": ("noise", "Noise"),
    "layers": ("depth", "Layers"),
    "qubits": ("width", "Qubits"),
    "shots": ("shots", "Shots a circuit"),
    "train_size": ("training-size", "Training samples"),
}
_OF_TESTS = {"noise": "level of noise", "shots": "number of shots"}
_NO_SHOTS = "exact values, as from infinitely many shots"
_STYLES = list(product("os^", COLOURS[:-2]))
_CONTROL_STYLES = (":", "-.", (0, (1, 3)))
_LOGARITHMIC = 8  # from this ratio of the largest value to the smallest
_MOST_TICKS = 10

_Line = dict[Any, Cell]


def sweep_plots(findings: Findings) -> Iterator[Plot]:
    plan = findings.plan
    scored = [c for c in plan.cells + plan.untouched if findings.result(c).mean is not None]
    options = {key: (key.replace(".", "-"), key) for cell in scored for key in cell.asked.options}
    sources = list(dict.fromkeys(cell.source for cell in scored))
    for (number, source), axis in product(enumerate(sources, 1), _AXES | options):
        cells = [c for c in scored if c.source is source and (axis == "noise" or c in plan.cells)]
        models = [cell for cell in cells if not cell.control]
        lines = [*_lines(findings, models, axis), *_lines(findings, models, axis, untouched=True)]
        if lines:
            name, label = (_AXES | options)[axis]
            name = f"against-{name}-{number}" if len(sources) > 1 else f"against-{name}"
            yield _plot(findings, lines, _best_controls(findings, cells, axis), axis, name, label)


def _settings(findings: Findings, cell: Cell) -> dict[str, Any]:
    """A control is told by its kind alone, since the rest follows its reference."""
    size = {"train_size": findings.result(cell).train_size, "limit": cell.asked.limit}
    if cell.control:
        return size | {"kind": (cell.variant, cell.block("head"), *map(id, cell.objects.values()))}
    typed = cell.asked.model_dump(exclude={"options", "data", "auto_shots"}) | cell.asked.options
    sizes = {name: getattr(cell.resolved, name) for name in ("qubits", "layers")}
    sizes["shots"] = "auto" if cell.shots == "auto" else cell.resolved.shots
    return typed | sizes | size | {key: id(value) for key, value in cell.objects.items()}


def _lines(
    findings: Findings, cells: Sequence[Cell], axis: str, *, untouched: bool = False
) -> list[_Line]:
    """The cells that differ in `axis` alone, by its value. If `untouched`, only their tests do."""
    lines: dict[str, _Line] = {}
    for cell in (cell for cell in cells if untouched or axis not in cell.test):
        settings, test = _settings(findings, cell), dict(cell.test)
        value = test.pop(axis, settings.get(axis)) if untouched else settings.pop(axis, None)
        lines.setdefault(repr([sorted(settings.items()), sorted(test.items())]), {})[value] = cell
    return [line for line in lines.values() if len(line) > 1]


def _is_untouched(line: _Line, axis: str) -> bool:
    return any(axis in cell.test for cell in line.values())


def _best_controls(findings: Findings, cells: Sequence[Cell], axis: str) -> list[_Line]:
    """Lines against the training size. Against all else, the best one's level."""
    classical = [cell for cell in cells if cell.control and not cell.quantum]
    if axis == "train_size":
        lines = _lines(findings, classical, axis)
    else:
        lines = [{None: cell} for cell in classical if len({c.samples for c in cells}) == 1]
    sign = findings.results.scale.sign
    lines.sort(
        key=lambda line: -sign * np.mean([findings.result(c).mean or 0 for c in line.values()])
    )
    return lines[: len(_CONTROL_STYLES) if axis == "train_size" else 1]


@house_style()
def _plot(
    findings: Findings, lines: list[_Line], controls: list[_Line], axis: str, name: str, label: str
) -> Plot:
    figure, (axes,) = new_figure(6.0, 3.3)
    places = _places(axes, list(dict.fromkeys(v for line in lines for v in line)), axis, label)
    styles: dict[str, tuple[str, str]] = {}  # A model's two curves share one.
    for line in lines:
        model, style = _label(line, axis), {}
        name_of_line = model
        if _is_untouched(line, axis):
            trained = next(iter(line.values()))
            shots = shots_words(trained.shots)
            how = noise_words(trained.asked.noise) if axis == "noise" else shots
            name_of_line += f", trained once with {how}"
            style = {"linestyle": "--", "markerfacecolor": "white"}
        elif axis in _OF_TESTS:
            name_of_line += ", retrained at each"
        marker, colour = styles.setdefault(model, _STYLES[len(styles) % len(_STYLES)])
        _draw(axes, findings, line, places, name_of_line, color=colour, marker=marker, **style)
    for line, dashes in zip(controls, _CONTROL_STYLES, strict=False):
        _draw(axes, findings, line, places, _label(line, axis), color=COLOURS[-2], linestyle=dashes)
    metric = METRICS[findings.results.metric]
    axes.set_ylabel(f"Test {metric}")
    axes.grid(axis="y", color="#eeeeee")
    legend_below(figure, axes)
    source = next(iter(lines[0].values())).source
    caption = f"Mean test {metric} on {source.described}, with 95% intervals as bands."
    if axis in _OF_TESTS:
        caption += _conditions(findings, lines, axis)
    if controls:
        which = "controls with the best means" if controls[1:] else "control with the best mean"
        caption += f" In black, the classical {which}."
    rows = [
        [
            *(result.name, value, result.mean, *(result.interval or (None, None))),
            "untouched"
            if _is_untouched(line, axis)
            else "retrained"
            if line in lines
            else "control",
        ]
        for line in (*lines, *controls)
        for value, result in zip(line, map(findings.result, line.values()), strict=True)
    ]
    table = Table(name, caption, ["cell", axis, metric, "low", "high", "curve"], rows)
    return Plot.of(name, caption, figure, table)


def _label(line: _Line, axis: str) -> str:
    """What its cells' labels share, but for the noise or shots that they were trained with."""
    first, *others = (cell.label.split(", ") for cell in line.values())
    cell = next(iter(line.values()))
    shots = f"{cell.shots} shots" if cell.shots else "exact"
    own = {"noise": noise_words(cell.asked.noise), "shots": shots}.get(axis)
    shared = [part for part in first if part != own and all(part in other for other in others)]
    return ", ".join(shared) or cell.block("head")


def _conditions(findings: Findings, lines: list[_Line], axis: str) -> str:
    """Which curve is which, and what the test had beside the setting that varies."""
    kinds, noun = {_is_untouched(line, axis) for line in lines}, _OF_TESTS[axis]
    text = ""
    if False in kinds:
        text += f" Solid: retrained, so that each point is trained and tested at its own {noun}."
    if True in kinds:
        text += f" Dashed: untouched, which is trained once and only tested at each {noun}."
    results = [findings.result(cell) for line in lines for cell in line.values()]
    if axis == "noise":
        others = (shots_words(r.test_shots) if r.test_shots else _NO_SHOTS for r in results)
    else:
        others = (noise_words(r.test_noise) for r in results)
    return f"{text} Circuits were tested with {' or '.join(dict.fromkeys(others))}."


def _places(axes: Axes, values: list[Any], axis: str, label: str) -> dict[Any, float]:
    """Where each value lies: at its number if all have one, and else in the order given."""
    numbers = {value: _number(value) for value in values}
    unset = "exact" if axis == "shots" else "default"
    ticks = {value: unset if value is None else str(value).replace(",", ", ") for value in values}
    if axis == "noise":
        ticks = {value: noise_words(value) for value in values}
        rates = [asdict(Noise.parse(value)) for value in values]
        channels = {name for own in rates for name, rate in own.items() if rate}
        varied = [name for name in channels if len({own[name] for own in rates}) > 1]
        if len(varied) == 1 and all(_number(own[varied[0]]) is not None for own in rates):
            numbers = {value: own[varied[0]] for value, own in zip(values, rates, strict=True)}
            label = f"Probability of {varied[0].replace('_', '-')} noise"
    known = {value: number for value, number in numbers.items() if number is not None}
    ticks |= {value: f"{number:,.10g}" for value, number in known.items()}
    if axis == "shots" and known and None in values:
        known[None] = 10 * max(known.values())
    if len(known) < len(values):
        known = {value: float(place) for place, value in enumerate(values)}
        axes.margins(x=0.5 / len(values))
    elif 0 < _LOGARITHMIC * min(known.values()) <= max(known.values()) and axis != "layers":
        axes.set_xscale("log")
        axes.minorticks_off()
    shown = sorted(known, key=known.__getitem__)[:: -(-len(known) // _MOST_TICKS)]
    axes.set_xticks(
        [known[v] for v in shown],
        [wrapped_label(ticks[v], max(8, 72 // len(shown))) for v in shown],
    )
    axes.set_xlabel(label)
    return known


def _number(value: object) -> float | None:
    try:
        return None if isinstance(value, bool) else float(str(value))
    except ValueError:
        return None


def _draw(
    axes: Axes, findings: Findings, line: _Line, places: dict[Any, float], label: str, **style: Any
) -> None:
    """A line of one cell is its level, across the whole axis."""
    at = {
        place: line.get(value, line[None] if len(line) == 1 else None)
        for value, place in places.items()
    }
    points = [(place, findings.result(cell)) for place, cell in sorted(at.items()) if cell]
    x = [place for place, _ in points]
    ends = np.array([result.interval or (result.mean, result.mean) for _, result in points])
    axes.fill_between(
        x, *ends.T, color=style["color"], alpha=0.14 if "marker" in style else 0.05, linewidth=0
    )
    means = np.array([result.mean for _, result in points])
    axes.plot(x, means, label=wrapped_label(label), linewidth=1.4, markersize=4, **style)
