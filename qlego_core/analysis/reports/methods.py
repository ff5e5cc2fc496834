"""What a run did, in the words of a paper's methods section."""

from pathlib import PurePath

from qlego_core.data.named import is_generated
from qlego_core.data.words import count
from qlego_core.features.projection import Projection
from qlego_core.runs.manifest import Manifest
from qlego_core.training.objectives import OBJECTIVES

_REDUCTIONS = {"pca": "principal component analysis", "random": "a seeded random projection"}
_READOUTS = {
    "pooled": "Expectation u fed output u mod C, and each output was a scaled sum of its values",
    "first": "The outputs were the first expectation values, unscaled",
    "centred": "A trained linear layer turned the centred expectation values into the outputs",
    "linear": "A trained linear layer turned the expectation values into the outputs",
}
_GRADIENTS = {
    "exact": "by exact differentiation",
    "parameter-shift": "from the parameter-shift rule",
    "spsa": "from simultaneous perturbation (SPSA)",
    "twin": "from a simulation of the backend, at the values that the backend measured",
    "offline": "by exact differentiation of a simulation of the backend",
}


def data_name(manifest: Manifest) -> str:
    """The data's name, without the folders of the machine that it was read on."""
    source = manifest.config.data.data
    return f"{source} (generated)" if is_generated(source) else PurePath(source).name


def methods_paragraph(manifest: Manifest, projection: Projection, *, loss: str) -> str:
    sentences = [
        *_data(manifest),
        _features(manifest, projection),
        *_model(manifest),
        *_tuning(manifest),
        *([] if manifest.summary.solution else _training(manifest, loss)),
        *_execution(manifest),
    ]
    return " ".join(sentences)


def _data(manifest: Manifest) -> list[str]:
    data, spec = manifest.summary.data, manifest.config.data
    sentences = [
        f"{OBJECTIVES[manifest.summary.task].aim(data_name(manifest), data.labels)}, with "
        f"{data.train:,} samples for training, {data.validation:,} for validation and "
        f"{data.test:,} for testing."
    ]
    if spec.test_data:
        sentences.append(f"The test samples came from {PurePath(spec.test_data).name}.")
    if spec.group_column:
        sentences.append(f"Samples were split by {spec.group_column}.")
    if spec.negatives == "shuffle":
        sentences.append("The negatives were dinucleotide shuffles of the positives.")
    return sentences


def _features(manifest: Manifest, projection: Projection) -> str:
    summary, method = manifest.summary, str(manifest.config.options["feature.projection"])
    given, width = projection.matrix.shape
    if given > width:
        projected = f"reduced to {width} by {_REDUCTIONS[method]} and "
    else:
        projected = "turned to their principal axes and " * (method == "pca")
    repeated = f" They were repeated to fill {width} inputs." * (given < width)
    return (
        f"The frozen feature block {summary.blocks['feature']} ({summary.feature_origin}) gave "
        f"{count(given, 'feature')}, which were {projected}standardised, using the training "
        f"samples alone.{repeated}"
    )


def _model(manifest: Manifest) -> list[str]:
    summary, options = manifest.summary, manifest.config.options
    blocks, counts = summary.blocks, summary.parameters
    if manifest.circuit is None:
        return [
            f"The head was classical ({blocks['head']}), with {counts.classical_trained:,} trained "
            "parameters."
        ]
    entangler = options.get("head.entangler")
    classical = f" and {counts.classical_trained:,} classical" * bool(counts.classical_trained)
    circuit = (
        f"The {blocks['encoder']} encoder loaded them into {count(summary.qubits, 'qubit')}, "
        f"followed by the {summary.layers}-layer {blocks['head']} head"
        + (f" (entangler: {entangler})." if entangler else ".")
    )
    if summary.solution:
        return [
            circuit,
            f"This was {summary.solution}, whose {counts.classical_trained:,} classical "
            "coefficients were solved for on all but the test samples.",
        ]
    return [
        *["A trained classical layer then mixed them."] * bool(counts.before_encoder),
        circuit,
        f"{_READOUTS[str(options['head.readout'])]}.",
        f"In all, {counts.quantum:,} quantum{classical} parameters were trained.",
    ]


def _tuning(manifest: Manifest) -> list[str]:
    if (tuning := manifest.summary.tuning) is None:
        return []
    return [
        f"The head's settings were the best of {count(len(tuning.candidates), 'candidate')} in "
        f"{tuning.method}, by {tuning.loss_name}."
    ]


def _training(manifest: Manifest, loss: str) -> list[str]:
    config, training = manifest.config, manifest.summary.training
    assert training is not None
    optimiser = "plain stochastic gradient descent" if config.lr == "theorem3" else "Adam"
    rate = "learning rate" + " from a pilot run:" * (config.lr == "theorem3")
    more = ", falling to zero along a cosine" * config.annealed
    more += f", weight decay {config.weight_decay:g}" * bool(config.weight_decay)
    gradients = f", with gradients {_GRADIENTS[training.gradient]}" if training.gradient else ""
    kept = (
        f"the weights of epoch {training.best_epoch}, which had the least validation loss,"
        if manifest.summary.data.validation
        else "the last weights"
    )
    return [
        f"We minimised the {loss} with {optimiser} "
        f"({rate} {training.lr:.3g}{more}, batch size {config.batch_size}){gradients}.",
        f"Training ran for {training.epochs} of at most {count(config.epochs, 'epoch')}, and "
        f"{kept} were kept.",
    ]


def _execution(manifest: Manifest) -> list[str]:
    summary, training = manifest.summary, manifest.summary.training
    assert training is not None
    sentences = []
    if manifest.circuit is not None:
        if training.executed_on == summary.executed_on:
            sentences.append(f"All circuits were executed as follows: {summary.executed_on}.")
        else:
            sentences.append(f"Training circuits were executed as follows: {training.executed_on}.")
            sentences.append(f"Test circuits were executed as follows: {summary.executed_on}.")
        if summary.noise:
            sentences.append(f"The noise model was {summary.noise}.")
        if summary.shots_words:
            sentences.append(f"Measured circuits took {summary.shots_words} each.")
        if summary.test_unmitigated:
            zne = manifest.config.options.get("backend.mitigation") == "zne"
            how = "readout mitigation" + " and zero-noise extrapolation (noise ×1, ×3, ×5)" * zne
            sentences.append(f"Test scores are given with and without {how}.")
        if summary.compiled and summary.compiled.copies > 1:
            sentences.append(
                f"Each circuit held up to {summary.compiled.copies} samples side by side."
            )
    version = manifest.versions.get("qlego-learn", "")
    return [
        *sentences,
        f"The results are those of one run, with seed {manifest.config.seed}, in qlego {version}.",
    ]
