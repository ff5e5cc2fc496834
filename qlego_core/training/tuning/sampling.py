"""Proposing the next settings to try, by Optuna's tree-structured Parzen estimator."""

from collections.abc import Mapping, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from qlego_core._util.seeds import derive_seed
from qlego_core.protocols.tunable import Settings, Space, Value
from qlego_core.training.tuning.search import Candidate

_AT_RANDOM = 6
_ATTEMPTS = 40


def propose(spaces: Mapping[str, Space], tried: Sequence[Candidate], seed: int) -> Settings | None:
    """New settings from the space of one of the heads, or None if none can be found.

    They follow from the seed and the earlier results alone, so a resumed search repeats itself.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        for attempt in range(_ATTEMPTS):
            # Where the estimator keeps returning to what was tried, chance takes over.
            at_random = _AT_RANDOM if attempt < _ATTEMPTS // 4 else len(tried) + 1
            own_seed = derive_seed(seed, "proposal", len(tried), attempt)
            sampler = optuna.samplers.TPESampler(seed=own_seed, n_startup_trials=at_random)
            settings = _ask(optuna.create_study(sampler=sampler), spaces, tried)
            if all(settings != candidate.settings for candidate in tried):
                return settings
    finally:
        optuna.logging.set_verbosity(verbosity)
    return None


def _ask(study: optuna.Study, spaces: Mapping[str, Space], tried: Sequence[Candidate]) -> Settings:
    heads = list(spaces)
    worst = max(candidate.estimate or 0.0 for candidate in tried)
    for candidate in tried:
        if (head := str(candidate.settings["head"])) not in spaces:
            continue
        known: dict[str, tuple[Sequence[Value], Value]] = {"head": (heads, head)}
        known |= {
            f"{head}/{key}": (list(values), candidate.settings[key])
            for key, values in spaces[head].items()
            if key in candidate.settings and candidate.settings[key] in values
        }
        trial = optuna.trial.create_trial(
            params={name: values.index(value) for name, (values, value) in known.items()},
            distributions={name: _places(values) for name, (values, _) in known.items()},
            value=worst if candidate.estimate is None else candidate.estimate,
        )
        study.add_trial(trial)
    head = heads[study.ask({"head": _places(heads)}).params["head"]]
    space = spaces[head]
    places = study.ask({f"{head}/{k}": _places(v) for k, v in space.items()}).params
    return {"head": head} | {key: values[places[f"{head}/{key}"]] for key, values in space.items()}


def _places(values: Sequence[Value]) -> BaseDistribution:
    """A distribution over the places in `values`. Numbers are in order, so neighbours are alike."""
    if all(type(value) in (int, float) for value in values):
        return IntDistribution(0, len(values) - 1)
    return CategoricalDistribution(range(len(values)))
