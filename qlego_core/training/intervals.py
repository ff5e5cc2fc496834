"""How far one model's test scores could move on other samples like these."""

import math

import numpy as np
from scipy.special import stdtrit

from qlego_core._util.arrays import Floats, Ints
from qlego_core.data.timing import resampled_units
from qlego_core.features.extraction import Part
from qlego_core.training.bootstrap import RANKING_METRICS, resampled_scores, wilson
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives import Objective

Intervals = dict[str, tuple[float, float]]

_MOST_RANKED = 1_000_000  # samples × classes
_VALUES, _DRAWS = 20_000_000, (50, 1000)


def score_intervals(objective: Objective, outputs: Floats, part: Part, scores: Scores) -> Intervals:
    """95% intervals by metric, from a bootstrap of the samples, or of their groups or times.

    A score that no resample moves has none, unless it is a share of 0 or 1.
    """
    whole = resampled_units(part.groups, part.times)
    groups = np.unique([0] if whole is None else whole, return_inverse=True)[1]
    unit = groups if (grouped := groups.any()) else np.arange(len(part))
    units, intervals = int(unit.max()) + 1, {}
    for metric in objective.metrics:
        score, ranks = getattr(scores, metric), metric in RANKING_METRICS
        size = outputs.size if ranks else len(part)
        if metric == "loss" or score is None or units < 2 or (ranks and size > _MOST_RANKED):
            continue
        draws = int(np.clip(_VALUES // size, *_DRAWS))
        drawn = resampled_scores(metric, [objective.scored(outputs, metric)], part.y, unit, draws)
        drawn = drawn[np.isfinite(drawn)]
        error = float(drawn.std()) * math.sqrt(units / (units - 1)) if len(drawn) else 0.0
        moves = error > 1e-10 * abs(score)
        reach = float(stdtrit(units - 1 if grouped or not objective.decides else 1e9, 0.975))
        if not objective.decides:
            if moves and (gap := 1 - score if metric == "r2" else score) > 0:
                # An error can't fall below zero, so it is taken to vary by a factor.
                factor = math.exp(min(reach * error / gap, 50))
                low, high = gap / factor, gap * factor
                intervals[metric] = (1 - high, 1 - low) if metric == "r2" else (low, high)
        elif metric == "accuracy" and not grouped:
            intervals[metric] = wilson(score, units, reach)
        elif moves:
            worth = score * (1 - score) / error**2
            most = math.inf if ranks else _worth(metric, part.y)
            intervals[metric] = wilson(score, min(max(worth, 1), most), reach)
        elif min(score, 1 - score) < 1e-10:
            intervals[metric] = wilson(score, min(units, _worth(metric, part.y)), reach)
    return intervals


def _worth(metric: str, y: Ints) -> float:
    """How many samples these count as. In a mean over classes, the rare ones set it."""
    counts = np.unique(y, return_counts=True)[1]
    return len(y) if metric == "accuracy" else float(len(counts) ** 2 / (1 / counts).sum())
