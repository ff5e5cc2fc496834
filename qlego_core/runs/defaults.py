"""Resolving a config into a spec: the defaults that a run gets for what it leaves open.

Only first-party blocks are ever chosen, so installing a third party's plugin changes no result.
The exception is a kind of data that only a third party's block takes.
"""

from pydantic import ValidationError

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS, WIDE
from qlego_core.data.kinds import kind_of
from qlego_core.data.splitting import Splits
from qlego_core.features.clipping import Clipping
from qlego_core.protocols.tunable import Head, Settings
from qlego_core.remote import RemoteBackend
from qlego_core.runs.config import RunConfig, setting_error
from qlego_core.training.assembly import make_block_of
from qlego_core.training.model import seeded_torch
from qlego_core.training.objectives import Objective, objective_for
from qlego_core.training.spec import Objects, RunSpec
from qlego_core.training.untrusted import refuse_stored_imports

_FINE = 5  # Past so many qubits, the rate falls for a circuit that starts from the linear model.
_WIDE_DRESSED = 48
_PLAIN_HEADS = ("vqc", "linear", "mlp")
# Their embeddings spread a class over many directions, and there must be samples to learn each.
_EMBEDDED_KINDS, _EMBEDDED_QUBITS, _SAMPLES_A_QUBIT = ("text", "audio"), 64, 6


def resolve(config: RunConfig, splits: Splits, objects: Objects) -> RunSpec:
    if config.head == "auto":
        raise QlegoError("The head auto is a search, which can't be run here. Name a head.")
    config = _without_dead_couplers(with_defaults(config, splits, objects), objects)
    if "layers" not in config.given:
        with seeded_torch(0):  # A constructor may draw weights from torch's generator.
            head = make_block_of("head", config, objects)
        refuse_stored_imports(head)
        config = config.with_settings({"layers": head.instance.default_layers})
    if config.head in (*_PLAIN_HEADS, "dressed") and "lr" not in config.given:
        config = config.with_settings({"lr": _default_rate(config)})
    try:
        return RunSpec(**dict(config.with_absolute_paths()))
    except ValidationError as error:
        raise setting_error(error) from None


def with_defaults(config: RunConfig, splits: Splits, objects: Objects) -> RunConfig:
    """With the defaults that follow from the data, as if they had been given."""
    schema, objective = splits.schema, objective_of(splits)
    head = config.head or registry.first_installed("head", objective.heads)
    config = config.with_settings(_head_defaults(config, head, splits, objects))
    any_width = head in _PLAIN_HEADS and _runs_at_any_width(config, objects)
    qubits = config.qubits or _default_qubits(splits, any_width)
    inputs = config.options.get("head.inputs")
    width = inputs if isinstance(inputs, int) else qubits
    feature = config.feature or kind_of(schema.kind).default_feature(schema.shape, width)
    # A batch larger than the data is the whole of it, and must not be planned for.
    batch_size = min(config.batch_size or objective.batch_size, max(len(splits.train), 1024))
    chosen = {"feature": feature, "head": head, "qubits": qubits, "batch_size": batch_size}
    return config.model_copy(update=chosen)


def _without_dead_couplers(config: RunConfig, objects: Objects) -> RunConfig:
    """A heavy-hex head leaves out the pairs that its device can't join, and the spec names them."""
    if config.options.get("head.entangler") != "heavy-hex" or not config.qubits:
        return config
    backend = make_block_of("backend", config, objects).instance
    pairs = backend.unusable_pairs(config.qubits) if isinstance(backend, RemoteBackend) else ()
    names = " ".join(f"{first}-{second}" for first, second in pairs)
    return config.with_options({"head.entangler": f"heavy-hex without {names}"} if pairs else {})


def _default_qubits(splits: Splits, any_width: bool) -> int:
    qubits = max(8, 2 * len(splits.schema.labels))
    kind = splits.schema.kind
    if any_width and (kind in _EMBEDDED_KINDS or kind_of(kind).many_directions):
        qubits = max(qubits, min(_EMBEDDED_QUBITS, len(splits.train) // _SAMPLES_A_QUBIT))
    return min(qubits, MAX_QUBITS if any_width else WIDE)


def _default_rate(config: RunConfig) -> float:
    """Adam moves each weight by about the rate, and an output feels all the qubits' moves."""
    if config.head == "dressed":  # Its layers on both sides of the circuit grow with the width.
        return round(float(config.lr) * min(1, _WIDE_DRESSED / (config.qubits or 1)) ** 2, 4)
    start, entangler = config.options.get("head.start"), config.options.get("head.entangler")
    paired = (config.head, config.encoder, entangler or "chain") == ("vqc", "tpe", "chain")
    # That circuit starts as good as the linear model, which large steps would only undo.
    fine = paired and start == "linear" and config.layers % 2 == 0
    return round(float(config.lr) * min(1, (_FINE if fine else WIDE) / (config.qubits or 1)), 4)


def _runs_at_any_width(config: RunConfig, objects: Objects) -> bool:
    """Whether the circuit is still a shallow chain on `sim`."""
    shaping = {*config.options, *objects} - {"feature", "head.readout", "head.start"}
    return (
        (config.backend, config.gradient) == ("sim", None)
        and config.encoder in ("tpe", "dense")
        and config.layers in (2, 3, 4, 5, 6)
        and all(name.startswith("feature.") for name in shaping)
    )


def _head_defaults(config: RunConfig, head: str, splits: Splits, objects: Objects) -> Settings:
    """The head's own defaults, for the settings that the user left open."""
    cls = type(objects["head"]) if "head" in objects else registry.load_class("head", head)
    if not (isinstance(cls, type) and issubclass(cls, Head)):
        return {}
    schema, samples = splits.schema, len(splits.train) + len(splits.validation)
    columns = schema.shape[0] if schema.kind == "table" else None
    own = dict(cls.default_settings(columns, len(schema.labels), samples, schema.task))
    own |= kind_of(schema.kind).default_settings(head, samples)
    given = {*config.given, *objects}
    if "encoder" in given & own.keys() and objects.get("encoder", config.encoder) != own["encoder"]:
        own = {k: v for k, v in own.items() if k != "qubits" and not k.startswith("encoder.")}
    if "head" in objects:  # An object has had its own options from its constructor.
        own = {k: v for k, v in own.items() if k == "head.readout" or not k.startswith("head.")}
    if cls.starts_linear and config.lr != "theorem3":  # The theorem is about a random start.
        own["head.start"] = "linear"
    return {key: value for key, value in own.items() if key not in given}


def objective_of(splits: Splits) -> Objective:
    """The validation split counts for outliers too, since one there would choose the best epoch."""
    y = splits.data.y
    assert y is not None
    seen = y[splits.without_validation().train]
    clipping = Clipping.fit(seen) if splits.schema.task == "regression" else None
    return objective_for(splits.schema, y[splits.train], clipping)
