"""The head that stands for a choice among the others."""

from qlego_core import registry
from qlego_core.protocols.tunable import Head, Settings


class Auto(Head):
    """Never built: cross-validation replaces it by one of its `contenders`.

    The first is kept unless another is clearly better. Only first-party heads take part, so
    installing a third party's plugin changes no result.
    """

    contenders: tuple[Settings, ...] = (
        {"head": "kernel"},
        {"head": "kernel", "head.align": 30},
        {"head": "kernel", "head.kernel": "fidelity"},
        {"head": "dressed"},
        {"head": "reupload", "head.readout": "linear"},
        {"head": "vqc", "head.readout": "linear"},
    )

    @classmethod
    def installed(cls) -> list[Settings]:
        names = {entry.name for entry in registry.entries() if entry.kind == "head"}
        return [settings for settings in cls.contenders if settings["head"] in names]
