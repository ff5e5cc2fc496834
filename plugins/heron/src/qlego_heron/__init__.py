"""IBM Heron processors as a qlego backend."""

from qlego_core import BlockInfo, Option, hookimpl

OPTIONS = (
    Option("device", str, "fake_fez", "A local snapshot (fake_fez), or a real device (ibm_fez)"),
    Option(
        "simulation",
        str,
        "auto",
        "How a snapshot runs: on Aer with its noise or none, or on its twin (auto: by the size)",
        choices=("auto", "aer", "twin", "noiseless"),
    ),
    Option("layout", str, None, "Physical qubits, such as 3,4,5 (default: the best calibrated)"),
    Option("optimization", int, 2, "Qiskit's optimisation level", minimum=0, maximum=3),
    Option(
        "copies",
        int,
        1,
        "Samples side by side in one circuit (auto: on every region worth using)",
        words=("auto",),
        minimum=1,
    ),
    Option(
        "mitigation",
        bool,
        False,
        "Undo readout error by the calibration, and with zne also extrapolate to no gate noise",
        words=("zne",),
    ),
    Option(
        "decoupling",
        str,
        "none",
        "Dynamical decoupling of a real device's idle qubits",
        choices=("none", "XX", "XpXm", "XY4"),
    ),
    Option("twirling", bool, False, "Pauli-twirl a real device's gates and measurements"),
    Option(
        "timeout",
        float,
        None,
        "Seconds to wait for a job (default: no limit)",
        minimum=0,
        local=True,
    ),
    Option("usd_per_minute", float, None, "The price of QPU time (default: 96)", minimum=0),
    Option("seconds_per_job", float, None, "QPU time for each sub-job (default: 2)", minimum=0),
    Option(
        "seconds_per_shot",
        float,
        None,
        "QPU time for each shot (default: the device's delay and the circuit's duration)",
        minimum=0,
    ),
)


@hookimpl
def qlego_backends() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="heron",
            summary="IBM Heron: a local calibration snapshot by default, or a real device",
            target="qlego_heron.backend:Heron",
            api_version=1,
            options=OPTIONS,
            requires=("qiskit-ibm-runtime", "qiskit-aer"),
        )
    ]
