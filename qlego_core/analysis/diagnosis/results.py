"""What `qlego diagnose` reports, and prints with --json. None is what was not measured."""

from typing import Literal

from pydantic import BaseModel

from qlego_core.registry.records import Kind


class Theory(BaseModel):
    """`theorem3_bound` is Eq. 10 and `theorem4_bound` Eq. 14. Both are estimates.

    They and `learning_rate` (Eq. 9) are None if the weights never moved.
    """

    samples: int
    L: float
    beta: float
    tau: float | None
    R: float
    T: int
    learning_rate: float | None = None
    theorem3_bound: float | None = None
    theorem4_bound: float | None = None


class Optimisation(BaseModel):
    """`error` is the kept weights' training loss less the least that more steps reached.

    `distance` is how far from the initial weights that least loss lay.
    """

    samples: int
    loss: float
    least_loss: float
    error: float
    distance: float


class Complexity(BaseModel):
    """The empirical Rademacher complexity on `samples`, and scaled to the whole training split."""

    samples: int
    rademacher: float
    standard_error: float
    at_training_size: float


class Gap(BaseModel):
    """Train less test. `probability` is the mean probability given to the true class."""

    train_samples: int
    test_samples: int
    accuracy: float
    probability: float


class ShotError(BaseModel):
    """`measured` is the RMS error of one expectation, and `changed` a share of the predictions."""

    shots: int
    one_over_sqrt_m: float
    measured: float
    changed: float | None


class Shots(BaseModel):
    """`bias` is the part of `tau` that comes from noise channels, and so has no zero mean.

    The shots needed are None where no number of them would do. A regression has no margins.
    """

    samples: int
    used: int | None
    tau: float
    bias: float
    errors: list[ShotError]
    median_margin: float | None = None
    needed_for_half: int | None = None
    needed_for_most: int | None = None


class WidthVariance(BaseModel):
    qubits: int
    variance: float


class GradientVariance(BaseModel):
    """`factor_per_qubit` is what each added qubit multiplies it by: None under three widths."""

    draws: int
    widths: list[WidthVariance]
    factor_per_qubit: float | None
    plateau: bool | None


class Finding(BaseModel):
    """`value` is the figure that the check is judged by."""

    check: Literal[
        "weights", "plateau", "saturation", "outliers", "collapse", "features", "head", "shots"
    ]
    problem: bool
    value: float | None
    text: str


class Diagnosis(BaseModel):
    schema_version: int = 1
    run: str
    blocks: dict[Kind, str]
    executed_on: str
    seed: int
    theory: Theory | None = None
    optimisation: Optimisation | None = None
    complexity: Complexity | None = None
    gap: Gap | None = None
    shots: Shots | None = None
    gradient_variance: GradientVariance | None = None
    findings: list[Finding] = []
    not_measured: list[str] = []
    notes: list[str] = []
