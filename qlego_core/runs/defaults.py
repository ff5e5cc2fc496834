"""The blocks, the width and the batch size that a run gets when it names none.

Only first-party blocks are ever chosen, so installing a third party's plugin changes no result.
"""

from qlego_core import registry
from qlego_core.data.schema import Schema
from qlego_core.data.splitting import Splits
from qlego_core.runs.config import RunConfig
from qlego_core.training.objectives import Objective, objective_for

_HEADS = ("vqc", "reupload")
# A ResNet halves an image five times. On 8×8 digits it scores 7 points under `pca`.
_SMALLEST_SIDE_FOR_A_BACKBONE = 16


def with_defaults(config: RunConfig, splits: Splits) -> RunConfig:
    schema = splits.schema
    qubits = config.qubits or min(20, max(8, 2 * len(schema.labels)))
    feature = config.feature or registry.first_installed("feature", _features(schema, qubits))
    head = config.head or registry.first_installed("head", _HEADS)
    batch_size = config.batch_size or objective_of(splits).batch_size
    chosen = {"feature": feature, "head": head, "qubits": qubits, "batch_size": batch_size}
    return config.model_copy(update=chosen)


def objective_of(splits: Splits) -> Objective:
    assert splits.data.y is not None
    return objective_for(splits.schema, splits.data.y[splits.train])


def _features(schema: Schema, qubits: int) -> tuple[str, ...]:
    if schema.kind == "sequence":
        return ("ttn", "pca", "raw")
    if schema.kind == "image" and max(schema.shape[1:]) >= _SMALLEST_SIDE_FOR_A_BACKBONE:
        return ("resnet18", "pca", "raw")
    # Columns that already fit have nothing to gain from being mixed.
    if schema.kind == "table" and schema.shape[0] <= qubits:
        return ("raw",)
    return ("pca", "raw")
