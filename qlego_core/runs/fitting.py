"""The one function that fits a run: authorise, extract, train, test, save.

`assemble`, `resume`, an estimator's `fit` and a study's trial all call it. They differ only in
where they start, and in the store that keeps the result.
"""

from qlego_core._util.progress import Progress
from qlego_core.features.extraction import Parts
from qlego_core.runs.identity import fit_identity
from qlego_core.runs.preparation import RawParts
from qlego_core.runs.stored import StoredRun
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.forecast import planned_requests, planned_seconds
from qlego_core.training.pipeline import FittedRun, review_training, score_head, train_head
from qlego_core.training.tuning.grid import UNTUNED, GridConfig


def fit_run(
    assembly: Assembly,
    data: RawParts | Parts,
    store: StoredRun,
    progress: Progress,
    grid: GridConfig = UNTUNED,
) -> FittedRun:
    """Fit the model of `assembly.spec`. What `progress` records becomes part of the run.

    Given `Parts`, whose features are already extracted, it starts from the store's checkpoint.
    """
    manifest, summary = store.manifest, store.manifest.summary
    start = store.checkpoint() if isinstance(data, Parts) else None
    if assembly.executor:
        work = assembly, summary.data.sizes, grid.values, len(start.history) if start else 0
        assembly.executor.billing.authorise(
            planned_requests(*work),
            store.journal,
            progress.unrecorded(),
            work=fit_identity(manifest),
        )
        progress.announce_duration(planned_seconds(*work))

    extractor, parts = None, data
    if not isinstance(parts, Parts):
        store.begin()
        extractor, parts = parts.extract(assembly, progress)
        summary.feature_origin = extractor.origin
        summary.parameters.classical_frozen = extractor.parameter_count()
        manifest.notes, summary.warnings = list(progress.notes), list(progress.warnings)
        store.save_frozen(extractor, parts, assembly.objective)

    def after_epoch(state: Checkpoint) -> None:
        store.save_checkpoint(state)
        if progress.verbose:
            progress.show(state.history[-1].described(), warning=False)

    trained = train_head(assembly, parts, progress, grid=grid, start=start, save=after_epoch)
    review_training(assembly, parts, trained, progress)
    rows = assembly.objective.limited_rows(parts.test.y, assembly.spec.limit)
    tested = (
        score_head(assembly, parts, parts.test.take(rows), progress, trained) if len(rows) else None
    )
    summary.warnings = list(dict.fromkeys([*summary.warnings, *progress.warnings]))
    fitted = FittedRun(assembly, extractor, parts, trained, rows, tested)
    store.save_fitted(fitted)
    return fitted
