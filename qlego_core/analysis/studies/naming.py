"""Cells are named by what tells them apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from qlego_core.analysis.studies.cells import Cell

_BASELINE_NAMES = {"svm": "rbf svm", "logistic": "logistic regression, unprojected"}
_SETTINGS = {
    "encoder": "{}",
    "qubits": "{} qubits",
    "layers": "{} layers",
    "backend": "{}",
    "shots": "{} shots",
    "noise": "{}",
    "gradient": "{}",
    "lr": "lr {}",
    "epochs": "{} epochs",
    "patience": "patience {}",
    "batch_size": "batch {}",
    "limit": "limit {}",
}
_UNSET = {"shots": "exact", "noise": "no noise"}
_OF_CIRCUITS = ("backend", "shots", "noise", "gradient")


def named(cells: Sequence[Cell]) -> list[Cell]:
    """The cells, each with a name of its own. One that was given is kept where that can be."""
    asked = [cell for cell in cells if not cell.control]
    names = []
    for cell in cells:
        alike = [other for other in asked if other.name == cell.name]
        names.append(_name(cell, asked if cell.control else alike))
    seen: Counter[str] = Counter()
    unique = []
    for cell, name in zip(cells, names, strict=True):
        seen[name] += 1
        unique.append(replace(cell, name=name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return unique


def _name(cell: Cell, others: Sequence[Cell]) -> str:
    config = cell.config
    data = [cell.source.name] * (len({other.source for other in others}) > 1)
    if cell.variant == "majority":
        return ", ".join(["majority class", *data])
    words = [_BASELINE_NAMES.get(cell.variant, cell.block("head"))]
    if len({other.block("feature") for other in others}) > 1:
        words = [f"{cell.block('feature')} + {words[0]}"]
    if cell.control:
        return ", ".join([*words, *["no entanglement"] * (cell.variant == "unentangled"), *data])
    if cell.name:
        same = len({(other.block("feature"), other.block("head")) for other in others}) == 1
        words = [cell.name] if same else [cell.name, *words]
    circuits = [other for other in others if other.quantum or other.error]
    for setting, form in _SETTINGS.items():
        peers = circuits if setting in _OF_CIRCUITS else others
        if cell in peers and len({getattr(peer.config, setting) for peer in peers}) > 1:
            value = getattr(config, setting)
            words.append(_UNSET.get(setting, "") if value is None else form.format(value))
    for key, value in config.options.items():
        kind, _, option = key.partition(".")
        peers = [o for o in others if getattr(o.config, kind, 0) == getattr(config, kind, 0)]
        if any(str(peer.config.options.get(key)) != str(value) for peer in peers):
            words.append(f"{option}={value}")
    return ", ".join(filter(None, [*words, *data]))
