"""What a block says about the settings of a run that uses it."""

from collections.abc import Mapping, Sequence

Value = bool | int | float | str | None
Settings = Mapping[str, Value]
"""Keyed as a run's settings (`layers`, `lr`, `encoder`) or as options (`head.entangler`)."""

Space = Mapping[str, Sequence[Value]]


class Tunable:
    @classmethod
    def search_space(cls, qubits: int) -> Space:
        """The values that tuning may try for each setting, numbers in ascending order.

        `qubits` is the width that the run would have untuned. A setting that the user gave is
        never searched. The head's space overrides the other blocks', and no values means none.
        """
        return {}


class Head(Tunable):
    default_layers: int = 4
    """The `layers` that `build` gets when the user names none."""

    starts_linear: bool = False
    """Whether training starts by imitating the solved linear model, unless `head.start=random`.
    For a `QuantumHead`, or a `ClassicalHead` that is one `nn.Linear`."""

    @classmethod
    def default_settings(
        cls, columns: int | None, outputs: int, samples: int, task: str
    ) -> Settings:
        """The settings that suit this head, where the user gives none.

        `columns` is the width of a table, and None for other data. `outputs` counts the classes
        or the targets, and `samples` the training and validation splits. `task` is "classification"
        or "regression". If they name an `encoder`, its options and `qubits` hold only with it.
        """
        return {}


def widths_around(qubits: int) -> list[int]:
    """Past 16 qubits, a deep circuit would take most of a search's time."""
    return sorted({max(1, qubits // 2), qubits, max(qubits, min(16, 3 * qubits // 2))})
