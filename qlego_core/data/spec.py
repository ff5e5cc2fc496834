"""The data flags, as one value."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, model_validator

Task = Literal["classification", "regression"]


def _with_commas(names: object) -> object:
    return ",".join(map(str, names)) or None if isinstance(names, list | tuple) else names


Names = Annotated[str | None, BeforeValidator(_with_commas)]


class DataSpec(BaseModel):
    """Where the samples are and how to read them. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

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
    window: PositiveInt | None = None
    horizon: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _forecasting_is_regression(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"task": "regression", **given} if given.get("window") else given
