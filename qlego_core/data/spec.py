"""The data flags, as one value."""

from pydantic import BaseModel, ConfigDict


class DataSpec(BaseModel):
    """Where the samples are and how to read them. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    data: str = "quantum-dots"
    labels: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    negatives: str | None = None
    test_data: str | None = None
