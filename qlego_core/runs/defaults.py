"""The blocks, the width and the batch size that a run gets when it names none.

Only first-party blocks are ever chosen, so installing a third party's plugin changes no result.
The exception is a kind of data that only a third party's block takes.
"""

from qlego_core import registry
from qlego_core.data.kinds import kind_of
from qlego_core.data.splitting import Splits
from qlego_core.runs.config import RunConfig
from qlego_core.training.objectives import Objective, objective_for

_HEADS = ("vqc", "reupload")


def with_defaults(config: RunConfig, splits: Splits) -> RunConfig:
    schema = splits.schema
    qubits = config.qubits or min(20, max(8, 2 * len(schema.labels)))
    feature = config.feature or kind_of(schema.kind).default_feature(schema.shape, qubits)
    head = config.head or registry.first_installed("head", _HEADS)
    batch_size = config.batch_size or objective_of(splits).batch_size
    chosen = {"feature": feature, "head": head, "qubits": qubits, "batch_size": batch_size}
    return config.model_copy(update=chosen)


def objective_of(splits: Splits) -> Objective:
    assert splits.data.y is not None
    return objective_for(splits.schema, splits.data.y[splits.train])
