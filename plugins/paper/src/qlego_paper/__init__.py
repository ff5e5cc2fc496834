"""The paper's experiments, as the command `qlego reproduce`."""

from qlego_core import CommandInfo, hookimpl


@hookimpl
def qlego_commands() -> list[CommandInfo]:
    return [
        CommandInfo(
            name="reproduce",
            summary="Run the paper's experiments, and set our figures beside the paper's.",
            target="qlego_paper.command:reproduce",
            api_version=1,
        )
    ]
