"""Cells are named by what the user set to tell them apart."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qlego_core._util.wording import count
from qlego_core.analysis.reports.methods import noise_words
from qlego_core.analysis.studies.cells import ABLATIONS, Cell

_SETTINGS: dict[str, Callable[[Any], str]] = {
    "encoder": str,
    "qubits": partial(count, noun="qubit"),
    "layers": partial(count, noun="layer"),
    "backend": str,
    "shots": lambda shots: {None: "exact", 1: "1 shot"}.get(shots, f"{shots} shots"),
    "noise": lambda noise: noise or "no noise",
    "gradient": lambda gradient: gradient or "",
    "lr": "lr {}".format,
    "epochs": partial(count, noun="epoch"),
    "patience": "patience {}".format,
    "batch_size": "batch {}".format,
    "weight_decay": "decay {}".format,
    "tune": lambda tune: f"search of {tune}" if tune else "",
}
_OF_CIRCUITS = ("backend", "shots", "noise", "gradient")
_SIZES = ("qubits", "layers")


def named(cells: Sequence[Cell]) -> list[Cell]:
    """The cells, each with a name of its own. One that was given is kept where that can be."""
    asked = [cell for cell in cells if not cell.control]
    seen: Counter[str] = Counter()
    unique = []
    for cell in cells:
        samples = ", ".join(filter(None, _samples(cell, asked)))
        parts = [*filter(None, [*_words(cell, asked), *_test_words(cell), samples])]
        seen[name := ", ".join(parts)] += 1
        number = f" ({seen[name]})" if seen[name] > 1 else ""
        label = ", ".join(dict.fromkeys(_in_words(part, cell) for part in parts))
        unique.append(replace(cell, name=name + number, label=label + number, samples_name=samples))
    return unique


def called(words: str | None, cells: Sequence[Cell]) -> list[Cell]:
    """The cells whose names have all of these parts, and the fewest others."""
    fitting = [cell for cell in cells if words and _parts(words) <= _parts(cell.name)]
    exact = [cell for cell in fitting if _parts(cell.name) == _parts(words or "")]
    asked = exact or [cell for cell in fitting if not cell.control] or fitting
    return [cell for cell in asked if not any(_parts(o.name) < _parts(cell.name) for o in asked)]


def _parts(name: str) -> set[str]:
    return {" ".join(part.split()) for part in re.split(r",| \+ ", name.casefold())} - {""}


def _in_words(part: str, cell: Cell) -> str:
    """A part of its name, with any setting that was typed as CHANNEL=RATE or OPTION=VALUE spelt."""
    for noise in filter(None, (cell.test.get("noise"), cell.asked.noise)):
        if part in (noise, f"tested with {noise}"):
            return part.replace(noise, noise_words(noise))
    if ansatz := cell.prepared and cell.prepared.manifest.summary.ansatz:
        blocks = part.split(" + ")
        if blocks[-1] == cell.block("head") or re.search(rf"[=:]{re.escape(ansatz)}$", part):
            return " + ".join([*blocks[:-1], ansatz])
    options = (key.partition(".")[2] for key in cell.asked.options)
    if (option := part.partition("=")[0]) in options and "=" in part:
        return f"{option.replace('_', ' ')} {part.partition('=')[2]}"
    return part


def _test_words(cell: Cell) -> list[str]:
    words = (_SETTINGS[name](value) for name, value in cell.test.items())
    return [f"tested with {'exact values' if each == 'exact' else each}" for each in words]


def _words(cell: Cell, asked: Sequence[Cell]) -> list[str]:
    baseline = cell.baseline
    if baseline and (baseline.constant or not baseline.name):
        return [baseline.name or cell.name]
    if cell.among and cell.variant == "head":
        member = next(other for other in asked if other.identity == cell.among[0].identity)
        words = _own_words(member, asked, _SIZES if "size" in cell.tuned else ())
        return [*words, f"tuned {cell.tuned}"]
    if cell.control:
        model = baseline.name if baseline else cell.block("head")
        ablated = [ABLATIONS[cell.variant]] if cell.variant in ABLATIONS else []
        return [_with_feature(cell, model, asked), *ablated]
    return _own_words(cell, asked, ())


def _own_words(cell: Cell, asked: Sequence[Cell], unnamed: Sequence[str]) -> list[str]:
    others = [other for other in asked if other.name == cell.name]
    words = [_with_feature(cell, cell.block("head"), others)]
    if cell.name:
        same = len({(other.block("feature"), other.block("head")) for other in others}) == 1
        words = [cell.name] if same else [cell.name, *words]
    circuits = [other for other in others if other.quantum or other.error]
    for setting, form in _SETTINGS.items():
        peers = circuits if setting in _OF_CIRCUITS else others
        peers = [peer for peer in peers if setting not in peer.unused]
        if cell in peers and setting not in unnamed and _differs(setting, peers):
            words.append(form(_value(cell, setting)))
    for key, value in cell.asked.options.items():
        kind, _, option = key.partition(".")
        peers = [o for o in others if getattr(o.config, kind, 0) == getattr(cell.config, kind, 0)]
        if any(str(peer.asked.options.get(key)) != str(value) for peer in peers):
            words.append(f"{option}={value}")
    return words


def _with_feature(cell: Cell, model: str, others: Sequence[Cell]) -> str:
    return f"{cell.block('feature')} + {model}" if _differs("feature", others) else model


def _differs(setting: str, cells: Sequence[Cell]) -> bool:
    """Defaults that follow the head or the data tell nothing that those don't."""
    typed = any(setting in {*cell.asked.given, *cell.objects} for cell in cells)
    typed |= setting == "shots" and any(cell.asked.auto_shots for cell in cells)
    return typed and len({_value(cell, setting) for cell in cells}) > 1


def _value(cell: Cell, setting: Any) -> Any:
    if setting in ("feature", "encoder", "backend"):
        return cell.block(setting)
    holders = {"layers": cell.resolved, "tune": cell.asked, "shots": cell}
    return getattr(holders.get(setting, cell.config), setting)


def _samples(cell: Cell, asked: Sequence[Cell]) -> list[str]:
    source, limit, size = cell.samples
    words = (
        source.name,
        f"limit {limit}" if limit else "",
        count(size, "sample") if size else "all samples",
    )
    varies = (
        len(set(values)) > 1 for values in zip(*(other.samples for other in asked), strict=True)
    )
    return [word for word, shown in zip(words, varies, strict=True) if shown][::-1]
