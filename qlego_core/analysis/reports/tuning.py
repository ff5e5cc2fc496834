"""What a search tried, and what won."""

from qlego_core.analysis.reports.page import Element
from qlego_core.analysis.reports.tables import Table
from qlego_core.training.metrics import METRICS
from qlego_core.training.tuning.search import Candidate, Tuning


def tuning_elements(tuning: Tuning) -> list[Element]:
    def outcome(candidate: Candidate) -> str:
        stopped = "stopped early" if candidate.folds < tuning.folds else ""
        return "won" if candidate is tuning.best else candidate.error or stopped

    rows = [
        [str(number), Tuning.described(c.settings), c.folds, c.loss, c.score, outcome(c)]
        for number, c in enumerate(tuning.candidates, 1)
    ]
    caption = (
        "The candidates in the order tried, with means over the folds that each one ran. One is "
        "stopped when its loss is a standard error behind the leader's, and the first is kept "
        "unless another is a standard error ahead of it."
    )
    header = ["candidate", "settings", "folds", "loss", METRICS[tuning.score_name], "outcome"]
    return [
        f"{tuning.verdict()} Having been chosen, that score flatters it. The test samples played "
        "no part in the choice.",
        Table("tuning", caption, header, rows, float_format="z.4g"),
    ]
