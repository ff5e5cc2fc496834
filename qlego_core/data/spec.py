"""The data flags, as one value."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_serializer

Task = Literal["classification", "regression"]


class Stored(BaseModel):
    """A value that runs keep, and whose hash names trials and journals.

    So a field in `_later`, which the first release lacked, is written only when it is set.
    """

    _later: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unused(self, write: Any) -> Any:
        fields = type(self).model_fields
        unused = [name for name in self._later if getattr(self, name) == fields[name].default]
        return {name: value for name, value in write(self).items() if name not in unused}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        defaults = {name: type(self).model_fields[name].default for name in self._later}
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})


def _with_commas(names: object) -> object:
    return ",".join(map(str, names)) or None if isinstance(names, list | tuple) else names


Names = Annotated[str | None, BeforeValidator(_with_commas)]


class DataSpec(Stored):
    """Where the samples are and how to read them. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    _later = ("task", "text_column", "use_columns", "drop_columns", "time_column", "missing")

    data: str = "quantum-dots"
    labels: str | None = None
    label_column: Names = None
    group_column: str | None = None
    negatives: str | None = None
    test_data: str | None = None
    task: Task = "classification"
    text_column: str | None = None
    use_columns: Names = None
    drop_columns: Names = None
    time_column: str | None = None
    missing: Names = None
