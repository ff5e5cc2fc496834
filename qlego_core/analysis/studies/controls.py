"""The cells that a study adds, so that its reference meets fair rivals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sklearn.base import is_classifier

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.analysis.studies.baselines import BASELINES, ESTIMATOR, LAST_KNOWN
from qlego_core.analysis.studies.cells import CIRCUIT_SETTINGS, Cell
from qlego_core.analysis.studies.study import MAX_TUNE
from qlego_core.blocks.classical import matching_hidden
from qlego_core.blocks.module import is_own_model

_READOUT = "head.readout"


def controls(reference: Cell, family: Sequence[Cell], progress: Progress) -> Iterator[Cell]:
    """Other models on the reference's features or on those unprojected, and its ablation."""
    widest = max(reference.runs, key=lambda cell: cell.assembly.width)
    constant, *others = _baselines(widest, progress)
    yield constant
    if reference.source.periods:
        yield replace(constant, variant=LAST_KNOWN)
    yield as_rival(_classical(widest, "linear", progress), widest)
    mlp = size_matched(_classical(widest, "mlp", progress), [widest, *family], progress)
    yield as_rival(mlp, widest)
    yield from (cell for cell in others if cell.baseline and not cell.baseline.unprojected)
    entangled = next((cell for cell in (reference, *family) if _is_entangled(cell)), None)
    ablation = _ablation(entangled, progress) if entangled else []
    yield from ablation[:1]
    yield from _classical_layers([reference, *family], progress)
    yield from (cell for cell in others if cell.baseline and cell.baseline.unprojected)
    yield from ablation[1:]


def as_rival(cell: Cell, reference: Cell) -> Cell:
    """A classical head as a control. One that searches is already fitted to all the samples."""
    if cell.quantum or cell.searches or not (cell.prepared and reference.quantum):
        return cell
    return replace(cell, rival=True, refit=_uses_validation(reference))


def _uses_validation(cell: Cell) -> bool:
    """Whether it learns from the validation samples too."""
    return cell.searches or bool(cell.assembly.solution)


def estimator_cell(reference: Cell, name: str, estimator: object, progress: Progress) -> Cell:
    if is_classifier(estimator) != reference.objective.decides:
        raise QlegoError(f"The estimator {name} is not one for {reference.objective.task}.")
    cell = _without_search(reference, progress)
    return replace(
        cell, name=name, variant=ESTIMATOR, objects={**cell.objects, ESTIMATOR: estimator}
    )


def sizes(family: Sequence[Cell]) -> Iterator[Cell]:
    """For the cells that differ only in depth or width, one that lets validation choose."""
    alike: dict[str, list[Cell]] = {}
    for cell in (cell for cell in family if cell.prepared and not cell.searches):
        rest = cell.asked.model_dump_json(exclude={"qubits", "layers"})
        alike.setdefault(f"{rest}{cell.test}{[*map(id, cell.objects.values())]}", []).append(cell)
    yield from (_choice(cells, "size") for cells in alike.values() if len(cells) > 1)


def size_matched(cell: Cell, family: Sequence[Cell], progress: Progress) -> Cell:
    """An `mlp` of no given size gets as many parameters as the first circuit of its shape.

    On its own it would assume `vqc`'s count, and other heads and a trained readout have more.
    """
    if cell.block("head") != "mlp" or "head.hidden" in cell.asked.options or not cell.prepared:
        return cell
    for peer in (peer for peer in family if peer.quantum and not peer.assembly.solution):
        if (peer.assembly.width, peer.config.layers) == (cell.assembly.width, cell.config.layers):
            budget = sum(peer.assembly.model.parameter_counts())
            hidden = matching_hidden(cell.assembly.width, cell.objective.width, budget)
            sized = cell.asked.with_options({"head.hidden": hidden})
            return replace(cell, asked=sized).checked(progress)
    return cell


def _classical(cell: Cell, head: str, progress: Progress) -> Cell:
    """The same features and training, for a classical head with its default options."""
    options = {
        key: value for key, value in cell.config.options.items() if key.startswith("feature.")
    }
    if head == "linear" and "head.start" in cell.asked.options:
        options["head.start"] = cell.asked.options["head.start"]
    kept = {name: getattr(cell.asked, name) for name in ("tune", *cell.unused)}
    config = cell.config.model_copy(
        update={"head": head, "options": options} | CIRCUIT_SETTINGS | kept
    )
    objects = {key: value for key, value in cell.objects.items() if key.startswith("feature")}
    whole = cell.assembly
    if "encoder" in cell.objects or whole.width != whole.encoder.instance.width(whole.spec.qubits):
        # The encoder's name and width don't tell how many features the head gets.
        config = config.with_settings({"encoder": "tpe", "qubits": whole.width})
    plain = replace(cell, name="", unused=(), control=True, among=(), tuned="", test={})
    return replace(plain, asked=config, objects=objects).checked(progress)


def _without_search(cell: Cell, progress: Progress) -> Cell:
    """What a baseline starts from. Against a search, its grid grows to about as many points."""
    tune = min(MAX_TUNE, max(cell.tune, math.ceil(math.sqrt(cell.config.tune or 1))))
    asked = cell.config.model_copy(update={"tune": None})
    plain = _classical(replace(cell, asked=asked, unused=()), "linear", progress)
    return replace(plain, tune=tune, rival=True, refit=_uses_validation(cell))


def _baselines(cell: Cell, progress: Progress) -> Iterator[Cell]:
    plain, data = _without_search(cell, progress), cell.source.first.data
    for variant, baseline in BASELINES.items():
        if baseline.task != cell.objective.task or (baseline.tables_only and data.kind != "table"):
            continue
        control = replace(plain, variant=variant)
        columns = math.prod(data.x.shape[1:]) if control.sees_samples else cell.assembly.width
        if baseline.affords(len(data), columns, cell.objective.width):
            yield control
        else:
            progress.warn(
                f"The control “{baseline.name}” is left out: this data is too large for it."
            )


def _is_entangled(cell: Cell) -> bool:
    if cell.prepared is None or cell.asked.head == "auto":
        return False
    circuit = cell.prepared.manifest.circuit
    return circuit is not None and any(len(gate.qubits) > 1 for gate in circuit.gates)


def _ablation(cell: Cell, progress: Progress) -> list[Cell]:
    """The circuit without its two-qubit gates, and the circuit with them that it is held against.

    A fixed readout can't weigh one qubit against another, which entangling gates then make up
    for. So unless the user chose it, both sides may take a trained one.
    """
    whole = list(cell.runs)
    if _READOUT not in cell.asked.options and has_fixed_readout(cell):
        linear = (replace(c, asked=c.asked.with_options({_READOUT: "linear"})) for c in cell.runs)
        whole += (c.checked(progress) for c in linear) if not cell.searches else ()
    tuned = " and ".join(filter(None, [cell.tuned, "readout" if whole[len(cell.runs) :] else ""]))
    bare = [replace(c, variant="unentangled", control=True, rival=True, name="") for c in whole]
    if len(whole) == 1:
        return [replace(bare[0], against=cell.identity)]
    fair = _choice(whole, tuned)
    return [replace(_choice(bare, tuned), against=fair.identity), fair]


def _classical_layers(cells: Sequence[Cell], progress: Progress) -> Iterator[Cell]:
    """The first model of the user's own that has circuits, with classical layers in their place."""
    for cell in [c for c in cells if c.quantum and is_own_model(c.block("head"))][:1]:
        untuned = replace(cell, asked=cell.asked.model_copy(update={"tune": None}), test={})
        plain = untuned.checked(progress) if cell.searches else untuned
        plain = replace(plain, name="", control=True, among=(), tuned="")
        control = replace(plain, variant="classical", rival=True, refit=cell.searches)
        try:
            control.assembly.model.parameter_counts()
        except QlegoError as error:
            progress.warn(f"The control with classical layers is left out. {error}")
        else:
            yield control


def has_fixed_readout(cell: Cell) -> bool:
    return cell.resolved.options.get(_READOUT) in ("pooled", "first")


def _choice(among: Sequence[Cell], tuned: str) -> Cell:
    return replace(among[0], name="", control=True, among=tuple(among), tuned=tuned)
