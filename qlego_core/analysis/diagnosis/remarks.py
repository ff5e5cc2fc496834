"""What a diagnosis leaves out, and where the run departs from what the theorems assume."""

import math
from collections.abc import Sequence

from qlego_core._util.wording import setting
from qlego_core.analysis.diagnosis.plateau import can_change_width
from qlego_core.analysis.diagnosis.results import Diagnosis
from qlego_core.features.extraction import Parts
from qlego_core.training.assembly import Assembly
from qlego_core.training.spec import RunSpec


def omissions(assembly: Assembly, parts: Parts, skipped: Sequence[str], enough: float) -> list[str]:
    """`skipped` are the measurements that there was no time for, and `enough` seconds fit all."""
    omitted = [
        "Theorem 1's source-data term, √(C(F_c)/|D_A|), is not measured: it needs the data that "
        "the feature block was pre-trained on, and the complexity of that block's whole class."
    ]
    if skipped:
        omitted.append(
            f"{'; '.join(skipped)}: too slow here. {setting('seconds', math.ceil(enough))} allows "
            "it all."
        )
    if not assembly.objective.decides:
        omitted.append(
            "Theorem 2's complexity and gap, and the shots that margins need: they need classes."
        )
    if not len(parts.test):
        omitted.append("The train-test gap, collapse and the probe: there is no test split.")
    if assembly.executor is None:
        omitted.append("Plateaus, saturation and shots: the head runs no circuit.")
    elif assembly.solution:
        omitted.append(
            "The theorems' constants, plateaus and the shots that margins need: they are about "
            "gradient descent and a linear readout, and this head is fitted by solving."
        )
    elif not can_change_width(assembly):
        omitted.append(
            "Gradient variance at other widths: building this head again would import code that "
            "the run names."
        )
    return omitted


def notes(assembly: Assembly, stored: RunSpec, lr: float) -> list[str]:
    """`stored` and `lr` are what the run was trained with."""
    found = []
    if not assembly.solution:
        found.append(
            f"This run used plain SGD at {lr:.3g}: Eq. 9 with the constants of its pilot. That "
            "rate falls as 1/T, so more epochs take the weights no farther."
            if stored.lr == "theorem3"
            else f"Theorems 3 and 4 assume plain SGD at Eq. 9's rate, and this run used Adam at "
            f"{lr:.3g}. Training with {setting('lr', 'theorem3')} follows them."
        )
    if assembly.executor and assembly.backend.name == "sim" != stored.backend:
        found.append(
            f"The run used {stored.backend}, and these figures leave out any noise of its own. "
            f"For a device, {setting('backend')} diagnoses its twin, at no cost."
        )
    return found


def broken_bounds(diagnosis: Diagnosis) -> list[str]:
    theory, seen = diagnosis.theory, diagnosis.optimisation
    if not (theory and seen):
        return []
    bounds = {"Theorem 3's": theory.theorem3_bound, "Theorem 4's": theory.theorem4_bound}
    broken = [name for name, bound in bounds.items() if bound is not None and seen.error > bound]
    if not broken:
        return []
    return [
        f"The observed error is above {' and '.join(broken)} figure. A bound in R speaks only of "
        f"weights within R = {theory.R:.3g} of the initial ones, and the better weights lie "
        f"{seen.distance:.3g} from them."
    ]
