"""Quantum LEGO Learning: a frozen feature block feeding a small trainable quantum circuit.

The names below are the public surface, with `qlego_core.remote` and `qlego_core.conformance`.
Each is imported on first use, so that listing blocks never pays for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import_module("qlego_core.migrations.released").answer_to_released_names()

if TYPE_CHECKING:
    from qlego_core._util.errors import QlegoError as QlegoError
    from qlego_core._util.errors import QlegoWarning as QlegoWarning
    from qlego_core._util.seeds import DrawnSeed as DrawnSeed
    from qlego_core._util.wording import setting as setting
    from qlego_core.api.comparing import compare as compare
    from qlego_core.api.estimator import LegoClassifier as LegoClassifier
    from qlego_core.api.estimator import LegoRegressor as LegoRegressor
    from qlego_core.api.inspecting import Inspectable as Inspectable
    from qlego_core.api.layer import CircuitLayer as CircuitLayer
    from qlego_core.api.layer import QuantumLayer as QuantumLayer
    from qlego_core.api.loading import load as load
    from qlego_core.api.study import StudyResult as StudyResult
    from qlego_core.circuit import Circuit as Circuit
    from qlego_core.circuit import Gate as Gate
    from qlego_core.circuit import Pauli as Pauli
    from qlego_core.circuit import Slot as Slot
    from qlego_core.circuit import entangling_layer as entangling_layer
    from qlego_core.circuit.noise import Noise as Noise
    from qlego_core.circuit.outputs import Counts as Counts
    from qlego_core.circuit.outputs import Hermitian as Hermitian
    from qlego_core.circuit.outputs import PauliSum as PauliSum
    from qlego_core.circuit.outputs import Probabilities as Probabilities
    from qlego_core.circuit.outputs import Projector as Projector
    from qlego_core.circuit.outputs import Samples as Samples
    from qlego_core.circuit.outputs import Variance as Variance
    from qlego_core.cli.study_command import Exhibit as Exhibit
    from qlego_core.cli.study_command import StudyCommand as StudyCommand
    from qlego_core.data.kinds import SampleKind as SampleKind
    from qlego_core.data.readers.delimited import split_lines as split_lines
    from qlego_core.execution.autograd import torch_call as torch_call
    from qlego_core.execution.compiled import CompiledCircuit as CompiledCircuit
    from qlego_core.execution.redirection import layer_call as layer_call
    from qlego_core.execution.tracing.head import TracedHead as TracedHead
    from qlego_core.execution.tracing.trace import Trace as Trace
    from qlego_core.protocols.backend import Backend as Backend
    from qlego_core.protocols.backend import Plan as Plan
    from qlego_core.protocols.backend import Request as Request
    from qlego_core.protocols.dataset import Dataset as Dataset
    from qlego_core.protocols.feature import BlockState as BlockState
    from qlego_core.protocols.feature import FeatureBlock as FeatureBlock
    from qlego_core.protocols.feature import FitContext as FitContext
    from qlego_core.protocols.solved import Problem as Problem
    from qlego_core.protocols.solved import SolvedHead as SolvedHead
    from qlego_core.protocols.trained import ClassicalHead as ClassicalHead
    from qlego_core.protocols.trained import Encoder as Encoder
    from qlego_core.protocols.trained import QuantumHead as QuantumHead
    from qlego_core.registry.hookspecs import hookimpl as hookimpl
    from qlego_core.registry.records import BlockInfo as BlockInfo
    from qlego_core.registry.records import CommandInfo as CommandInfo
    from qlego_core.registry.records import DatasetInfo as DatasetInfo
    from qlego_core.registry.records import KindInfo as KindInfo
    from qlego_core.registry.records import Option as Option
    from qlego_core.registry.records import ReaderInfo as ReaderInfo

    __version__: str

_HOMES = {
    "Backend": "protocols.backend",
    "BlockInfo": "registry.records",
    "BlockState": "protocols.feature",
    "Circuit": "circuit",
    "CircuitLayer": "api.layer",
    "ClassicalHead": "protocols.trained",
    "CommandInfo": "registry.records",
    "CompiledCircuit": "execution.compiled",
    "Counts": "circuit.outputs",
    "Dataset": "protocols.dataset",
    "DatasetInfo": "registry.records",
    "DrawnSeed": "_util.seeds",
    "Encoder": "protocols.trained",
    "Exhibit": "cli.study_command",
    "FeatureBlock": "protocols.feature",
    "FitContext": "protocols.feature",
    "Gate": "circuit",
    "Hermitian": "circuit.outputs",
    "Inspectable": "api.inspecting",
    "KindInfo": "registry.records",
    "LegoClassifier": "api.estimator",
    "LegoRegressor": "api.estimator",
    "Noise": "circuit.noise",
    "Option": "registry.records",
    "Pauli": "circuit",
    "PauliSum": "circuit.outputs",
    "Plan": "protocols.backend",
    "Probabilities": "circuit.outputs",
    "Problem": "protocols.solved",
    "Projector": "circuit.outputs",
    "QlegoError": "_util.errors",
    "QlegoWarning": "_util.errors",
    "QuantumHead": "protocols.trained",
    "QuantumLayer": "api.layer",
    "ReaderInfo": "registry.records",
    "Request": "protocols.backend",
    "SampleKind": "data.kinds",
    "Samples": "circuit.outputs",
    "Slot": "circuit",
    "SolvedHead": "protocols.solved",
    "StudyCommand": "cli.study_command",
    "StudyResult": "api.study",
    "Trace": "execution.tracing.trace",
    "TracedHead": "execution.tracing.head",
    "Variance": "circuit.outputs",
    "compare": "api.comparing",
    "entangling_layer": "circuit",
    "hookimpl": "registry.hookspecs",
    "layer_call": "execution.redirection",
    "load": "api.loading",
    "setting": "_util.wording",
    "split_lines": "data.readers.delimited",
    "torch_call": "execution.autograd",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("qlego-learn")
        if name not in _HOMES:
            raise AttributeError(f"module 'qlego_core' has no attribute {name!r}")
        return getattr(import_module(f"qlego_core.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
