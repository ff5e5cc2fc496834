"""What lets an earlier release's study go on where it stopped: its defaults and its trials' names.

Release 0.1.0 hashed every option, its version and the source of the blocks. `trials.json.xz` holds,
for each of its blocks, the option names and what it hashed of the code: the text of the class's
file, or for a feature block the hash of its folder. Nothing here may ever change.
"""

import hashlib
import inspect
import json
import lzma
from collections.abc import Mapping
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from qlego_core import registry
from qlego_core._util.seeds import digest_of
from qlego_core.registry.records import KINDS, Kind, OptionValue

_VERSION = "0.1.0"
_CHANNELS = ("depolarizing", "dephasing", "damping", "two_qubit", "readout", "readout_bias")

FIRST_SETTINGS: dict[str, Any] = {
    "encoder": "tpe",
    "backend": "sim",
    "layers": 4,
    "epochs": 30,
    "patience": 6,
    "lr": 0.02,
} | dict.fromkeys(["feature", "head", "qubits", "batch_size", "shots", "gradient", "limit"])
"""The settings of release 0.1.0, with the defaults that it had."""

FOLDER_FORMAT_FILE = ".format"
"""A study's folder has had this file since its format 2."""


def defaults_of(folder: Path, trials: str) -> dict[str, OptionValue]:
    """The options that a study goes on with, where today's defaults are others."""
    is_format_1 = any(folder.glob(f"{trials}/*")) and not (folder / FOLDER_FORMAT_FILE).exists()
    return {"head.start": "random"} if is_format_1 else {}


def released_digest(recipe: Mapping[str, Any], resolved: Mapping[str, OptionValue]) -> str | None:
    """`resolved` has every option. None if the release could not have run this trial."""
    blocks = {}
    for kind in KINDS:
        name = recipe["settings"][kind]
        if kind in recipe["code"]:
            blocks[kind] = _third_party(kind, name, resolved)
        elif f"{kind}.{name}" in _record():
            blocks[kind] = _record()[f"{kind}.{name}"]
        else:
            return None
    known = {f"{kind}.{name}" for kind, block in blocks.items() for name in block["options"]}
    used = {*recipe["settings"], *recipe["noise"], *recipe["options"]}
    if not used <= {*FIRST_SETTINGS, *_CHANNELS, *known}:
        return None

    options = {key: resolved[key] for key in known & resolved.keys() - {"feature.weights"}}
    feature = blocks["feature"]
    names = set(feature["options"]) - {"projection", "weights"}
    own = {name: options[f"feature.{name}"] for name in names}
    block = [recipe["settings"]["feature"], *feature["made_by"], feature["code"], own]
    projection = [options["feature.projection"], recipe["width"]]
    frozen = digest_of(
        [recipe["data"], block, recipe["options"].get("feature.weights"), projection]
    )
    rates = ", ".join(f"{name}={recipe['noise'].get(name, 0.0)!r}" for name in _CHANNELS)
    code = [blocks[kind]["code"].encode("latin-1").hex() for kind in KINDS[1:]]
    config = recipe["settings"] | {"options": options}
    model = [config, f"Noise({rates})", recipe["circuit"], code, recipe["variant"]]
    return digest_of([frozen, model, recipe["tune"], _VERSION])


@cache
def _record() -> dict[str, dict[str, Any]]:
    packed = resources.files(__package__).joinpath("trials.json.xz").read_bytes()
    record: dict[str, dict[str, Any]] = json.loads(lzma.decompress(packed))
    return record


def _third_party(kind: Kind, name: str, resolved: Mapping[str, OptionValue]) -> dict[str, Any]:
    """Its entry as the record would have it, which is the same while its code is."""
    file = Path(inspect.getfile(registry.load_class(kind, name)))
    code = file.read_bytes().decode("latin-1")
    if kind == "feature":
        folder = b"".join(path.read_bytes() for path in sorted(file.parent.glob("*.py")))
        code = hashlib.sha256(folder).hexdigest()
    provider = registry.provider_of(kind, name)
    own = {option.name for option in registry.find(kind, name).options}
    names = own | {"projection", "weights", "readout"}
    return {
        "options": [option for option in names if f"{kind}.{option}" in resolved],
        "made_by": [provider, metadata.version(provider)],
        "code": code,
    }
