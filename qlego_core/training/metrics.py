"""The scores that a model can have."""

from pydantic import BaseModel

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "loss": "loss",
    "calibration_error": "calibration error",
}


class Scores(BaseModel):
    """None where undefined. The positive class is the last; more classes are macro one-vs-rest.

    `rmse` and `mae` are in the target's units. With several targets, they and `r2` are means.
    """

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = None
    average_precision: float | None = None
    loss: float | None = None
    majority_rate: float | None = None
    calibration_error: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    persistence_rmse: float | None = None
