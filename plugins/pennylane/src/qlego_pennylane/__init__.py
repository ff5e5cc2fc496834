"""PennyLane heads and backends for qlego."""

from qlego_core import BlockInfo, Option, hookimpl


@hookimpl
def qlego_heads() -> list[BlockInfo]:
    entanglers = ("chain", "ring", "none")
    return [
        BlockInfo(
            name="vqc",
            summary="The paper's circuit: RX, RY and RZ on each qubit, then CNOTs, in each layer",
            target="qlego_pennylane.vqc:Vqc",
            api_version=1,
            options=(Option("entangler", str, "chain", "Each layer's CNOTs", choices=entanglers),),
        ),
    ]
