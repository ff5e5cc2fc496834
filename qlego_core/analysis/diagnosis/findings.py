"""Why a run may be stuck, and what to try, in words."""

from collections.abc import Sequence

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.wording import count, setting
from qlego_core.analysis.diagnosis.results import Finding, GradientVariance, Shots
from qlego_core.analysis.diagnosis.shots import MOST
from qlego_core.features.extraction import Parts
from qlego_core.runs.manifest import Summary
from qlego_core.training import symptoms
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.metrics import METRICS
from qlego_core.training.objectives import Objective

_MANY_SATURATED = 0.05
_MANY_CHANGED = 0.05
_LEAST_LEAD = 0.03


def weights_finding(trained: Checkpoint, names: Sequence[str]) -> Finding:
    """`names` are the parameters that training should have changed."""
    norm = trained.history[-1].gradient_norm
    still = [name for name in names if np.array_equal(trained.initial[name], trained.best[name])]
    text = f"Training moved the weights, and the last epoch's gradient norm was {norm:.2g}."
    if still:
        text = (
            f"Training never moved {', '.join(still)}: no gradient reaches there. Look for a step "
            "such as sign() or round() in the head."
        )
    return Finding(check="weights", problem=bool(still), value=norm, text=text)


def plateau_finding(trend: GradientVariance, entangler: object) -> Finding:
    first, last = trend.widths[0], trend.widths[-1]
    text = (
        f"At random weights, the gradient's variance is {first.variance:.2g} at "
        f"{count(first.qubits, 'qubit')} and {last.variance:.2g} at {last.qubits}, and a further "
        f"qubit multiplies it by about {trend.factor_per_qubit:.2f}: "
    )
    if not trend.plateau:
        text += "no barren plateau."
    elif entangler == "ring":
        chain = setting("head.entangler", "chain")
        text += f"a barren plateau as it widens. Use {chain}, or fewer qubits."
    else:
        text += "a barren plateau as it widens. Use fewer qubits or layers."
    factor = trend.factor_per_qubit
    return Finding(check="plateau", problem=bool(trend.plateau), value=factor, text=text)


def saturation_finding(parts: Parts) -> Finding:
    splits = {"training": parts.train, "test": parts.test}
    shares = {name: symptoms.saturation(part.x) for name, part in splits.items() if len(part)}
    listed = " and ".join(f"{share:.1%} of the {name} angles" for name, share in shares.items())
    text = (
        f"{listed} are saturated: their feature is over {symptoms.SATURATED:g} deviations from "
        "its mean."
    )
    worst = max(shares.values())
    if problem := worst > _MANY_SATURATED:
        text += " Look for outliers, or for test samples in other units than the training ones."
    return Finding(check="saturation", problem=problem, value=worst, text=text)


def outliers_finding(x: Floats) -> Finding:
    squeezed, width = symptoms.squeezed_features(x), x.shape[1]
    text = f"Outliers flatten none of the {count(width, 'feature')}."
    if squeezed:
        text = (
            f"Outliers flatten {squeezed} of the {count(width, 'feature')}: 90% of the training "
            f"samples lie within {symptoms.SQUEEZED:g} deviations of each other. "
            f"{symptoms.OUTLIER_ADVICE}"
        )
    return Finding(check="outliers", problem=squeezed > 0, value=squeezed, text=text)


def collapse_finding(objective: Objective, outputs: Floats, y: Array) -> Finding:
    """Whether the model does no better than a constant, by the outputs of the run's own test."""
    failure, share = objective.failing(outputs, y, "test"), None
    text = "The test predictions do better than a constant would."
    if objective.decides:
        shares = np.bincount(outputs.argmax(axis=1)) / len(y)
        share, label = shares.max(), objective.labels[shares.argmax()]
        text = (
            f"{share:.1%} of the test predictions name the class {label!r}, and the majority rate "
            f"is {np.bincount(y).max() / len(y):.1%}."
        )
    return Finding(check="collapse", problem=bool(failure), value=share, text=failure or text)


def probe_findings(objective: Objective, summary: Summary, y: Array) -> list[Finding]:
    """Blame the features or the head. `y` are the test samples' targets."""
    assert summary.linear_probe is not None
    probe, head = (getattr(s, objective.skill) for s in (summary.linear_probe, summary.test))
    if probe is None:
        return []
    skill, lead = METRICS[objective.skill], max(_LEAST_LEAD, 2 * objective.skill_error(probe, y))
    empty = objective.is_blind(summary.linear_probe) and objective.is_blind(summary.test)
    behind = probe - head > lead and not empty
    features = (
        f"A linear probe on the head's features has {skill} {probe:z.1%}, where chance is "
        f"{objective.chance:.1%}."
    )
    if empty:
        features += (
            " Neither it nor the head finds the labels in them, so look at the feature block: try "
            "another feature block, or more qubits to keep more of it."
        )
    verdict = f"The head has {skill} {head:z.1%}"
    if behind:
        verdict += (
            f", {100 * (probe - head):.1f} points behind the probe. The features hold more than "
            "it uses, so look at the head: try another learning rate, more epochs or another head."
        )
    elif empty:
        verdict += ", and can't be judged on such features."
    elif head - probe > lead:
        verdict += f", {100 * (head - probe):.1f} points ahead of the probe."
    else:
        verdict += (
            ", too near the probe's to tell apart. Any gain is likelier to lie in the features."
        )
    return [
        Finding(check="features", problem=empty, value=probe, text=features),
        Finding(check="head", problem=behind, value=head, text=verdict),
    ]


def shots_finding(shots: Shots) -> Finding:
    needed = shots.needed_for_most
    text = f"The median margin between the two highest logits is {shots.median_margin:.2g}. "
    if needed is None:
        text += "So many logits are tied that no number of shots would resolve them."
    else:
        text += (
            f"To keep a prediction 95 times in 100 takes "
            f"{count(shots.needed_for_half or 0, 'shot')} for half of the samples, and "
            f"{needed:,} for {MOST:.0%} of them."
        )
    changed = next((e.changed or 0.0 for e in shots.errors if e.shots == shots.used), 0.0)
    if shots.used:
        text += f" With {count(shots.used, 'shot')}, {changed:.1%} of the predictions changed."
    problem = needed is None or changed > _MANY_CHANGED
    return Finding(check="shots", problem=problem, value=needed, text=text)
