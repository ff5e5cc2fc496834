"""Amazon Braket as a qlego backend."""

from qlego_core import BlockInfo, Option, hookimpl

_OWN = "(default: the device's)"

OPTIONS = (
    Option(
        "device",
        str,
        "local",
        "A local simulator (local, braket_sv, braket_dm), or a billed device: sv1, dm1, cepheus, "
        "emerald, forte, forte-enterprise, garnet, ibex or an ARN",
    ),
    Option(
        "copies",
        int,
        1,
        "Samples side by side in one circuit (auto: as many as the device has room for)",
        words=("auto",),
        minimum=1,
    ),
    Option(
        "mitigation",
        bool,
        False,
        "Undo readout error, by the noise given or the QPU's calibration, and with zne also "
        "extrapolate to no gate noise",
        words=("zne",),
    ),
    Option(
        "timeout",
        float,
        None,
        "Seconds to wait for a task (default: no limit)",
        minimum=0,
        local=True,
    ),
    Option("usd_per_job", float, None, f"The price of a task {_OWN}", minimum=0),
    Option("usd_per_shot", float, None, f"The price of a shot {_OWN}", minimum=0),
    Option("usd_per_minute", float, None, "The price of SV1 or DM1 (default: 0.075)", minimum=0),
    Option(
        "seconds_per_job",
        float,
        None,
        "The time that SV1 or DM1 is expected to bill for a task (default: by the circuit's size)",
        minimum=3,
    ),
    Option("min_shots", int, None, f"The fewest shots for a circuit {_OWN}", minimum=1),
    Option("max_shots", int, None, f"The most shots for a circuit {_OWN}", minimum=1),
    Option("circuits_per_job", int, None, f"The most circuits in a task {_OWN}", minimum=1),
    Option("shots_per_job", int, None, f"The most shots in a task {_OWN}", minimum=1),
)


@hookimpl
def qlego_backends() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="braket",
            summary="Amazon Braket: its local simulators by default, or SV1, DM1 or a QPU",
            target="qlego_braket.backend:Braket",
            api_version=1,
            options=OPTIONS,
            requires=("amazon-braket-pennylane-plugin", "amazon-braket-sdk", "boto3"),
        )
    ]
