"""The blocks, the width and the batch size that a run gets when it names none.

Only first-party blocks are ever chosen, so installing a third party's plugin changes no result.
The exception is a kind of data that only a third party's block takes.
"""

from qlego_core import registry
from qlego_core._util.limits import MAX_QUBITS, WIDE
from qlego_core.data.kinds import kind_of
from qlego_core.data.splitting import Splits
from qlego_core.protocols.tunable import Head, Settings
from qlego_core.runs.config import Objects, RunConfig
from qlego_core.training.objectives import Objective, objective_for

_PLAIN_HEADS = ("vqc", "linear", "mlp")
# Their embeddings spread a class over many directions, and there must be samples to learn each.
_EMBEDDED_KINDS, _EMBEDDED_QUBITS, _SAMPLES_A_QUBIT = ("text", "audio"), 64, 6


def with_defaults(config: RunConfig, splits: Splits, objects: Objects | None = None) -> RunConfig:
    schema, objective = splits.schema, objective_of(splits)
    head = config.head or registry.first_installed("head", objective.heads)
    config = config.with_settings(_suiting(config, head, splits, objects or {}))
    any_width = head in _PLAIN_HEADS and _runs_at_any_width(config, objects)
    qubits = config.qubits or _default_qubits(splits, any_width)
    if head in _PLAIN_HEADS and qubits > WIDE and "lr" not in config.model_fields_set:
        # Adam moves each weight by about the rate, and an output feels all the qubits' moves.
        config = config.with_settings({"lr": round(float(config.lr) * WIDE / qubits, 4)})
    inputs = config.options.get("head.inputs")
    width = inputs if isinstance(inputs, int) else qubits
    feature = config.feature or kind_of(schema.kind).default_feature(schema.shape, width)
    # A batch larger than the data is the whole of it, and must not be planned for.
    batch_size = min(config.batch_size or objective.batch_size, max(len(splits.train), 1024))
    chosen = {"feature": feature, "head": head, "qubits": qubits, "batch_size": batch_size}
    return config.model_copy(update=chosen)


def _default_qubits(splits: Splits, any_width: bool) -> int:
    qubits = max(8, 2 * len(splits.schema.labels))
    if any_width and splits.schema.kind in _EMBEDDED_KINDS:
        qubits = max(qubits, min(_EMBEDDED_QUBITS, len(splits.train) // _SAMPLES_A_QUBIT))
    return min(qubits, MAX_QUBITS if any_width else WIDE)


def _runs_at_any_width(config: RunConfig, objects: Objects | None) -> bool:
    """Whether the circuit is still a shallow chain on `sim`."""
    shaping = {*config.options, *(objects or {})} - {"feature", "head.readout"}
    return (
        (config.backend, config.gradient) == ("sim", None)
        and config.encoder in ("tpe", "dense")
        and config.layers in (2, 3, 4, 5, 6)
        and all(name.startswith("feature.") for name in shaping)
    )


def _suiting(config: RunConfig, head: str, splits: Splits, objects: Objects) -> Settings:
    """The head's own defaults, for the settings that the user left open."""
    cls = type(objects["head"]) if "head" in objects else registry.load_class("head", head)
    if not (isinstance(cls, type) and issubclass(cls, Head)):
        return {}
    schema, samples = splits.schema, len(splits.train) + len(splits.validation)
    columns = schema.shape[0] if schema.kind == "table" else None
    own = dict(cls.default_settings(columns, len(schema.labels), samples, schema.task))
    given = {*config.model_fields_set, *config.options, *objects}
    if "encoder" in given & own.keys() and objects.get("encoder", config.encoder) != own["encoder"]:
        own = {k: v for k, v in own.items() if k != "qubits" and not k.startswith("encoder.")}
    if "head" in objects:  # An object has had its own options from its constructor.
        own = {k: v for k, v in own.items() if k == "head.readout" or not k.startswith("head.")}
    return {key: value for key, value in own.items() if key not in given}


def objective_of(splits: Splits) -> Objective:
    assert splits.data.y is not None
    return objective_for(splits.schema, splits.data.y[splits.train])
