"""From plans to findings that are told and saved. The commands and Python share it."""

from collections.abc import Callable, Sequence

from qlego_core._util.progress import Progress
from qlego_core._util.storage import write_json
from qlego_core.analysis.studies.folder import RESULTS, StudyFolder
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.results import Findings, Results
from qlego_core.analysis.studies.running import run_trials
from qlego_core.analysis.studies.scoring import analyse
from qlego_core.analysis.studies.workers import WorkerConfig


def run_plans(
    plans: Sequence[StudyPlan], folder: StudyFolder, worker_config: WorkerConfig, progress: Progress
) -> list[Findings]:
    known, pending = folder.survey(plans, redo=worker_config.redo)
    kept = sum(not isinstance(outcome, str) for outcome in known.values())
    already = f" Finished already in {folder.path}: {kept:,}." if folder.path else ""
    progress.note(f"Trials to run: {len(pending):,}.{already}")
    known |= run_trials(pending, folder, worker_config, progress)
    found = [analyse(plan, known, progress.warnings) for plan in plans]
    for warning in (warning for findings in found for warning in findings.results.warnings):
        progress.warn(warning)
    return found


def run_study(
    plan: StudyPlan,
    folder: StudyFolder,
    worker_config: WorkerConfig,
    progress: Progress,
    show: Callable[[Results], object] = id,
) -> Findings:
    """`show` gets the results before the report is drawn, which takes a while."""
    with folder.locked():
        if not worker_config.redo:
            folder.protect(plan)
        (findings,) = run_plans([plan], folder, worker_config, progress)
        show(findings.results)
        if folder.path:
            from qlego_core.analysis.studies.report import write_study_report

            report = folder.path / "report.html"
            findings.results.report = str(report)
            write_json(folder.path / RESULTS, findings.results.model_dump(mode="json"))
            write_study_report(report, findings, progress)
    return findings
