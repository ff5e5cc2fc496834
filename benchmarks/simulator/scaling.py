"""The plot of time against width."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import Case
from matplotlib.figure import Figure

LAYERS = 6
CURVES = (
    ("default.mixed", "chain", True, (4, 6, 8), "#D55E00"),
    ("lightning.qubit", "ring", False, (4, 8, 12, 16, 20), "#E69F00"),
    ("MindQuantum", "ring", False, (4, 8, 12, 16, 20), "#CC79A7"),
    ("qlego", "ring", False, (4, 8, 12, 16, 20), "#009E73"),
    ("qlego", "chain", True, (4, 6, 8, 12, 20, 40, 78, 156), "#0072B2"),
)


def plot(path: Path, measure: Callable[[str, list[Case]], list[dict[str, Any]]]) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for contender, entangler, noisy, widths, colour in CURVES:
        results = measure(contender, [Case(width, LAYERS, entangler, noisy) for width in widths])
        label = f"{contender}, {'noisy ' * noisy}{entangler}"
        times = [result["ms"] for result in results]
        axes.loglog(widths, times, "o--" if noisy else "o-", color=colour, label=label, ms=4)
    ticks = CURVES[-1][3]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.set(xlabel="Qubits", ylabel="Milliseconds a sample")
    axes.set_title(f"Values and gradient of {LAYERS} layers")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
