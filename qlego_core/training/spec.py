"""A run's settings: the fields that a user may give, and the spec in which all are resolved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from qlego_core._util import limits
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.data.spec import DataSpec
from qlego_core.registry.records import OptionValue

PATH_FLAGS = ("data", "labels", "negatives", "test_data")

Count = Annotated[int, Field(ge=1)]
Qubits = Annotated[int, Field(ge=1, le=limits.MAX_QUBITS)]
Layers = Annotated[int, Field(ge=1, le=limits.MAX_LAYERS)]
Epochs = Annotated[int, Field(ge=1, le=limits.MAX_EPOCHS)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)] | Literal["theorem3"]
Shots = Annotated[int, Field(ge=1, le=limits.MAX_SHOTS)]
NoiseSpec = Annotated[str, BeforeValidator(lambda n: noise_spec(n) if isinstance(n, Noise) else n)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

Objects = Mapping[str, object]
"""What a run can't store, by the kind of block or the option that each stands in for: blocks and
functions passed in Python, caps, and options that describe this machine."""


class RunSettings(BaseModel):
    """Each field is the flag of the same name, and `options` holds --set, keyed KIND.OPTION."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    feature: str | None = None
    encoder: str = "tpe"
    head: str | None = None
    backend: str = "sim"
    options: dict[str, OptionValue] = {}
    data: DataSpec = DataSpec()
    qubits: Qubits | None = None
    layers: Layers = 4
    epochs: Epochs = 30
    patience: Count = 6
    batch_size: Count | None = None
    lr: Rate = 0.02
    weight_decay: Annotated[float, Field(ge=0, le=1000)] = 0.0
    calibrate: bool = False
    tune: Annotated[int, Field(ge=1, le=limits.MAX_CANDIDATES)] | None = None
    seed: Seed = 0
    shots: Shots | None = None
    auto_shots: bool = False
    noise: NoiseSpec | None = None
    gradient: str | None = None
    limit: Count | None = None

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with these fields, and with these options beside the others."""
        options = {key: value for key, value in settings.items() if "." in key}
        fields = {key: value for key, value in settings.items() if key not in options}
        return self.model_copy(update=fields).with_options(options)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"options": self.options | dict(options)})

    def with_absolute_paths(self) -> Self:
        """The same run, with its files named so that they are found from any folder."""
        options = dict(self.options)
        if options.get("feature.weights"):
            options["feature.weights"] = _absolute(str(options["feature.weights"]))
        return self.model_copy(update={"options": options, "data": absolute_paths(self.data)})


class RunSpec(RunSettings):
    """A run's settings with every default filled in. Each stage reads it, and a run stores it.

    Once its blocks are built, it also has each of their options, and the backend's shots and
    gradient method. None then means none, as in exact values, or no noise.
    """

    feature: str
    encoder: str
    head: str
    backend: str
    options: dict[str, OptionValue]
    data: DataSpec
    qubits: Qubits
    layers: Layers
    epochs: Epochs
    patience: Count
    batch_size: Count
    lr: Rate
    seed: Seed

    @property
    def annealed(self) -> bool:
        """Whether the rate falls to zero, as a tuned run has no validation split to stop by."""
        return self.tune is not None and self.lr != "theorem3"

    def options_of(self, *kinds: str) -> dict[str, OptionValue]:
        return {key: v for key, v in self.options.items() if key.partition(".")[0] in kinds}


def absolute_paths(spec: DataSpec) -> DataSpec:
    paths = spec.model_dump(include=set(PATH_FLAGS), exclude_none=True)
    return spec.model_copy(update={name: _absolute(path) for name, path in paths.items()})


def _absolute(value: str) -> str:
    path = Path(value).expanduser()
    return str(path.absolute()) if path.exists() else value
