"""What was done, in the words of a paper's methods section, for one run or a study's models."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import PurePath
from typing import Any

from qlego_core._util.wording import count
from qlego_core.blocks.module import is_own_model
from qlego_core.circuit.noise import Noise
from qlego_core.data.named import is_generated
from qlego_core.features.projection import Projection
from qlego_core.runs.manifest import Manifest
from qlego_core.training.objectives import OBJECTIVES

_REDUCTIONS = {"pca": "principal component analysis", "random": "a seeded random projection"}
_READOUTS = {
    "pooled": "expectation u fed output u mod C, and each output was a scaled sum of its values",
    "first": "the outputs were the first expectation values, unscaled",
    "centred": "a trained linear layer turned the centred expectation values into the outputs",
    "linear": "a trained linear layer turned the expectation values into the outputs",
}
_READS = {
    "sample": " set by the features",
    "shared": " set by trained weights",
    "both": " set by both features and trained weights",
    "nothing": "",
}
_GRADIENTS = {
    "exact": "from exact differentiation",
    "parameter-shift": "from the parameter-shift rule",
    "spsa": "from simultaneous perturbation (SPSA)",
    "twin": "from a simulation of the backend, at the values that the backend measured",
    "offline": "from exact differentiation of a simulation of the backend",
}


Statement = str | tuple[str, str]
"""A sentence, or one with a gap written {} and what fills it. Models share the latter."""


@dataclass(frozen=True, eq=False)
class DescribedModel:
    """A study's model has no one `projection`, and no `training` in its summary."""

    manifest: Manifest
    loss: str
    trained_on: str | None
    projection: Projection | None = None
    tuned: bool = False  # whether validation chose its learning rate


def data_name(manifest: Manifest) -> str:
    """The data's name, without the folders of the machine that it was read on."""
    source = manifest.config.data.data
    return f"{source} (generated)" if is_generated(source) else PurePath(source).name


def noise_words(spec: str | None) -> str:
    """Such as "two-qubit noise 1% and readout noise 2%"."""

    def rate(value: Any) -> str:
        if not isinstance(value, tuple):
            return f"{100 * value:.6g}%"
        each = [entry[-1] if isinstance(entry, tuple) else entry for entry in value]
        return f"{'/'.join(map(rate, each))} by {'pair' if each != list(value) else 'qubit'}"

    names = {"two_qubit": "two-qubit noise", "readout_bias": "readout bias"}
    rates = {names.get(k, f"{k} noise"): v for k, v in asdict(Noise.parse(spec)).items() if v}
    return " and ".join(f"{name} {rate(value)}" for name, value in rates.items()) or "no noise"


def shots_words(shots: int | str | None) -> str:
    if isinstance(shots, int):
        return count(shots, "shot")
    return "automatic shots" if shots else "exact values"


def run_methods(manifest: Manifest, projection: Projection, *, loss: str) -> str:
    training, version = manifest.summary.training, manifest.versions.get("qlego-learn", "")
    model = DescribedModel(manifest, loss, training.executed_on if training else None, projection)
    last = (
        f"The results are those of one run, with seed {manifest.config.seed}, in qlego {version}."
    )
    return methods_paragraph([*_data(manifest), *model_statements([model]), last])


def model_statements(models: Sequence[DescribedModel]) -> Iterator[Statement]:
    for stage, model in product((_features, _head, _training), models):
        yield from stage(model)
    yield from _execution([model for model in models if model.manifest.circuit])


def methods_paragraph(statements: Iterable[Statement]) -> str:
    """Each sentence is said once, with every value that it has."""
    values: dict[str, dict[str, None]] = {}
    for statement in statements:
        sentence, value = (statement, None) if isinstance(statement, str) else statement
        values.setdefault(sentence, {}).update({} if value is None else {value: None})
    return " ".join(
        sentence.replace("{}", _either(list(found))) if found else sentence
        for sentence, found in values.items()
    )


def _either(values: list[str]) -> str:
    *others, last = values
    if any("," in value or " and " in value for value in values):
        return "; or ".join(values)
    return f"{', '.join(others)} or {last}" if others else last


def _data(manifest: Manifest) -> list[str]:
    data, spec = manifest.summary.data, manifest.config.data
    sentences = [
        f"{OBJECTIVES[manifest.summary.task].aim(data_name(manifest), data.labels)}, with "
        f"{data.train:,} samples for training, {data.validation:,} for validation and "
        f"{data.test:,} for testing."
    ]
    if spec.test_data:
        sentences.append(f"The test samples came from {PurePath(spec.test_data).name}.")
    if column := manifest.summary.split_by_time:
        sentences.append(f"Samples were split in the order of {column}, the latest held out.")
    if spec.group_column:
        sentences.append(f"Samples were split by {spec.group_column}.")
    if spec.negatives == "shuffle":
        sentences.append("The negatives were dinucleotide shuffles of the positives.")
    return sentences


def _features(model: DescribedModel) -> Iterator[Statement]:
    spec, origin = model.manifest.config, model.manifest.summary.feature_origin
    yield "The frozen feature block was {}.", f"{spec.feature} ({origin})"
    method, features = str(spec.options["feature.projection"]), "features"
    projected = f"projected by {_REDUCTIONS[method]} and " if method in _REDUCTIONS else ""
    given = width = 0
    if model.projection is not None:
        given, width = model.projection.matrix.shape
        features = count(given, "feature")
        projected = "turned to their principal axes and " if method == "pca" else ""
    if given > width:
        projected = f"reduced to {width} by {_REDUCTIONS[method]} and "
    verb = "was" if given == 1 else "were"
    yield (
        f"Its {features} {verb} {{}}, using the training samples alone.",
        f"{projected}standardised",
    )
    if given < width:
        yield f"They were repeated to fill {width} inputs."


def _head(model: DescribedModel) -> Iterator[Statement]:
    spec, summary = model.manifest.config, model.manifest.summary
    counts = summary.parameters
    if tuning := summary.tuning:
        yield (
            f"The head's settings were the best of {count(len(tuning.candidates), 'candidate')} in "
            f"{tuning.method}, by {tuning.loss_name}."
        )
    if _varies(model):
        return
    if model.manifest.circuit is None:
        yield (
            "The classical head was {}.",
            f"{spec.head} ({count(counts.classical_trained, 'parameter')})",
        )
        return
    if is_own_model(spec.head):
        yield (
            "The head was the hybrid torch model {}.",
            f"{spec.head} ({counts.quantum:,} quantum and {counts.classical_trained:,} classical "
            f"parameters; circuits of up to {count(summary.qubits, 'qubit')})",
        )
        return
    head, kind = summary.called["head"], "ansatz" if summary.ansatz else "head"
    details = [f"entangler: {name}"] if (name := spec.options.get("head.entangler")) else []
    if not summary.solution:
        classical = (
            f" and {counts.classical_trained:,} classical" if counts.classical_trained else ""
        )
        details.append(f"{counts.quantum:,} quantum{classical} parameters")
    yield (
        "The circuit was {}.",
        (
            f"the {spec.encoder} encoder and the {spec.layers}-layer {head} {kind} on "
            f"{count(spec.qubits, 'qubit')}" + (f" ({'; '.join(details)})" if details else "")
        ),
    )
    if written := model.manifest.written:
        gates = Counter((name, _READS[reads]) for name, _, reads in written)
        *others, last = (f"{count(n, f'{name} gate')}{by}" for (name, by), n in gates.items())
        yield f"With its encoder, {head} had {{}}.", ", ".join([*others, f"and {last}"])
    if counts.before_encoder:
        yield "In {}, a trained classical layer mixed the features before the encoder.", head
    if not summary.solution:
        yield f"In {{}}, {_READOUTS[str(spec.options['head.readout'])]}.", head
    elif summary.training:
        yield (
            f"This was {summary.solution}, whose {counts.classical_trained:,} classical "
            "coefficients were solved for on all but the test samples."
        )
    else:
        yield (
            "The head {} was fitted by solving, on all but the test samples, and chose its own "
            "settings by leaving samples out.",
            spec.head,
        )


def _varies(model: DescribedModel) -> bool:
    """Whether it is a study's search, whose settings differ from split to split."""
    return model.manifest.config.tune is not None and model.manifest.summary.training is None


def _training(model: DescribedModel) -> Iterator[Statement]:
    spec, summary = model.manifest.config, model.manifest.summary
    if summary.solution or _varies(model):
        return
    if spec.options.get("head.start") == "linear":
        solved = OBJECTIVES[summary.task].probe_name
        yield "The head first imitated {}, fitted to the training split.", solved
    optimiser, rate = "Adam", f"learning rate {'tuned around ' if model.tuned else ''}{spec.lr}"
    if spec.lr == "theorem3":
        optimiser, rate = "plain stochastic gradient descent", "learning rate from a pilot run"
        rate += f": {summary.training.lr:.3g}" if summary.training else ""
    details = [f"{rate}, falling to zero along a cosine" if spec.annealed else rate]
    details += [f"weight decay {spec.weight_decay:g}"] if spec.weight_decay else []
    details.append(f"batch size {spec.batch_size}")
    yield f"We minimised the {model.loss} with {{}}.", f"{optimiser} ({', '.join(details)})"
    if spec.gradient:
        yield "Circuits' gradients came {}.", _GRADIENTS[spec.gradient]
    epochs = f"at most {count(spec.epochs, 'epoch')}"
    kept = "the weights of least validation loss" if summary.data.validation else "the last weights"
    if training := summary.training:
        epochs = f"{training.epochs} of {epochs}"
        kept += f", from epoch {training.best_epoch}," if summary.data.validation else ""
    yield f"Training ran for {{}}, and {kept} were kept.", epochs


def _execution(circuits: Sequence[DescribedModel]) -> Iterator[Statement]:
    summaries = [model.manifest.summary for model in circuits]
    for model, summary in zip(circuits, summaries, strict=True):
        if model.trained_on in (None, summary.executed_on):
            yield "Circuits were executed as follows: {}.", summary.executed_on
        else:
            yield "Training circuits were executed as follows: {}.", str(model.trained_on)
            yield "Test circuits were executed as follows: {}.", summary.executed_on
        if any(other.noise for other in summaries):
            yield "The simulation had {}.", noise_words(summary.noise)
        if any(other.shots_words for other in summaries):
            yield (
                "Measured circuits gave {}.",
                (f"{summary.shots_words} each" if summary.shots_words else "exact values"),
            )
        if summary.test_unmitigated:
            zne = model.manifest.config.options.get("backend.mitigation") == "zne"
            more = " and zero-noise extrapolation (noise ×1, ×3, ×5)" if zne else ""
            yield "Test scores are given with and without {}.", f"readout mitigation{more}"
        if summary.compiled and summary.compiled.copies > 1:
            yield "Each circuit held up to {} samples side by side.", str(summary.compiled.copies)
