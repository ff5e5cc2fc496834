"""What a trained model shows of itself, whether it was fitted or loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT
from qlego_core.circuit import Circuit
from qlego_core.circuit.drawing import draw_circuit
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.training.checkpoint import Epoch, best_epoch
from qlego_core.training.model import CircuitModel, plain_torch
from qlego_core.training.testing import run_circuit, run_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qlego_core.api.loading import TrainedModel


class _Drawing(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Members:
    history_: list[dict[str, Any]]

    def _trained(self) -> TrainedModel:
        raise NotImplementedError

    def _checked(self, X: Any) -> Any:
        return X

    @property
    def feature_block(self) -> FeatureBlock:
        """The frozen feature block."""
        return self._trained()._extractor.block.instance

    @property
    def circuit_(self) -> Circuit | None:
        """The circuit of the encoder and the head, or None for a classical head."""
        model = self._trained()._assembly.model
        return model.circuit if isinstance(model, CircuitModel) else None

    def embed(self, X: Any) -> Floats:
        """The frozen block's features after the projection: what the encoder gets.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, the encoder's width)
        """
        x, familiarity = self._extracted(X)
        self._trained()._extractor.review(familiarity, SILENT)
        return x

    def familiarity(self, X: Any) -> Floats:
        """How much each sample is like the training data, from 0 to 1. Under 0.01 is unfamiliar.

        It is the share of validation samples that lie as far from their nearest training samples,
        in the frozen block's features. No circuit is run.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples of the kind that the model takes.

        Returns
        -------
        ndarray of shape (samples,)
        """
        if (shares := self._extracted(X)[1]) is None:
            raise QlegoError("This pickle is too old for that. Save it as a run, and load the run.")
        return shares

    @plain_torch()
    def expectations(self, X: Any) -> Floats:
        """What the circuit gives on its backend, with its noise and shots, before the readout.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, observables)
            Where a sample takes several circuits, as for a kernel, those of each in turn.
        """
        self._circuit()
        x = self.embed(X)
        return run_circuit(self._trained()._assembly, x).values.reshape(len(x), -1)

    def predict(self, X: Any) -> Array:
        """The most probable label of each sample, or for regression its value.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples,), or (samples, targets) for several targets
        """
        return self._trained()._assembly.objective.predict(self._outputs(X))

    def draw(self, width: int = 100) -> str:
        """The circuit as text, a line for each qubit.

        Parameters
        ----------
        width : int
            The most characters in a line. A longer circuit continues below.

        Returns
        -------
        str
        """
        circuit = self._circuit()
        return _Drawing(draw_circuit(circuit, width, whole=True))

    def plot_history(self) -> Figure:
        """The learning curves, with the epoch that was kept.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its ``savefig`` writes it.
        """
        from qlego_core.analysis.reports.curves import curves_figure

        tracked = self._trained()._assembly.objective.tracked
        history = [Epoch.model_validate(epoch) for epoch in self.history_]
        if self._trained()._assembly.solution:
            raise QlegoError("This model was fitted by solving, so there are no curves to draw.")
        if not history:
            raise QlegoError("This model has no epochs on record, so there are no curves to draw.")
        return curves_figure(history, best_epoch(history), tracked)

    @plain_torch()
    def _extracted(self, X: Any) -> tuple[Floats, Floats | None]:
        trained = self._trained()
        return trained._extractor(trained._dataset(self._checked(X)), cache=False)

    @plain_torch()
    def _outputs(self, X: Any) -> Floats:
        return run_model(self._trained()._assembly, self.embed(X)).values

    def _circuit(self) -> Circuit:
        if self.circuit_ is None:
            head = self._trained()._assembly.head.name
            raise QlegoError(f"The head {head} is classical, so the model has no circuit.")
        return self.circuit_


class ClassMembers(Members):
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, classes)
        """
        return self._trained()._assembly.objective.probabilities(self._outputs(X))

    def decision_function(self, X: Any) -> Floats:
        """The logits. With two classes, the second's lead over the first, as in scikit-learn.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples,) or (samples, classes)
        """
        return self._trained()._assembly.objective.margins(self._outputs(X))
