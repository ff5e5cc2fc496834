"""Cheap signs that a run is stuck."""

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.limits import WIDE
from qlego_core.features.extraction import Part
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import QuantumModel
from qlego_core.training.objectives import Objective
from qlego_core.training.testing import run_circuit

# Past this, a sigmoid keeps under a fifth of its slope, and tanh a hundredth.
SATURATED = 3.0
SQUEEZED = 0.1
OUTLIER_ADVICE = "Look for a code such as -9999 that stands for a blank, or take logarithms."

_PROBED = 64
_SILENT = 0.02


def saturation(x: Floats) -> float:
    """The share of projected features whose angle has almost stopped following them."""
    return float((np.abs(x) > SATURATED).mean())


def squeezed_features(x: Floats) -> int:
    """How many standardised columns owe nearly all of their variance to a few outliers.

    The middle 90% of a rare category's column spans nothing at all, and that is no fault.
    """
    low, high = np.quantile(x, [0.05, 0.95], axis=0)
    return int(((low < high) & (high - low < SQUEEZED)).sum())


def failure_warning(
    objective: Objective, outputs: Floats, scored: Part, train: Part, split: str
) -> str | None:
    """What to tell the user if `outputs`, those of `scored`, do no better than a constant."""
    if not (len(scored) and (failure := objective.failing(outputs, scored.y, split))):
        return None
    if squeezed := squeezed_features(train.x):
        advice = f"Outliers flatten {squeezed} of the {train.x.shape[1]} features. {OUTLIER_ADVICE}"
    elif objective.is_blind(objective.probe(train, scored)):
        advice = "A linear probe on the same features fails too, so look at the feature block."
    else:
        advice = "A linear probe on the same features does better, so look at the head."
    return f"{failure} Saturated angles: {saturation(scored.x):.1%}. {advice}"


def silent_outputs_warning(assembly: Assembly, train: Part) -> str | None:
    """Whether most of a wide circuit's outputs ignore the sample. Only `sim` is asked."""
    model, spec = assembly.model, assembly.spec
    wide = isinstance(model, QuantumModel) and model.circuit.columns > WIDE
    if not (wide and assembly.backend.name == "sim" and len(train) > 1):
        return None
    spreads = run_circuit(assembly, train.x[:: -(-len(train) // _PROBED)]).values.std(axis=0)
    if 2 * (live := int((spreads > _SILENT).sum())) >= len(spreads):
        return None
    return (
        f"Only {live} of the circuit's {len(spreads)} outputs vary with the sample, so most of its "
        f"{spec.qubits} qubits add nothing. CNOTs make an output a product over many qubits, "
        "which vanishes, and so does noise. Try fewer qubits, the head dressed, or the head vqc "
        "with 2 or 4 layers."
    )
