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
    objective = objective_of(splits)
    # A batch larger than the data is the whole of it, and must not be planned for.
    batch_size = min(config.batch_size or objective.batch_size, max(len(splits.train), 1024))
    chosen = {"feature": feature, "head": head, "qubits": qubits, "batch_size": batch_size}
    return config.model_copy(update=chosen)


def objective_of(splits: Splits) -> Objective:
    assert splits.data.y is not None
    return objective_for(splits.schema, splits.data.y[splits.train])
