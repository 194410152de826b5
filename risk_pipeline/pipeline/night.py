"""What tonight's run has to do, and remembering that it got to the end."""

from contextlib import suppress
from itertools import dropwhile

from risk_pipeline.core.code import code_digest
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.freshness import staleness
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.live.taking_up import has_news
from risk_pipeline.monitoring.monitored_months import MONITORING
from risk_pipeline.pipeline import outputs
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.polling import Effort, listings, listings_in
from risk_pipeline.pipeline.run import Run, running
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.score_months import SCORES
from risk_pipeline.store.folder import read_record, signature

FINISHED = "finished.json"


def stale_months(run: Run) -> list[str]:
    """The stretch of months that a run must cover, or nothing."""
    try:
        old, snapshot = Edition.read(run.workspace.store), run.look(is_night=True).of_file
        new = snapshot.views.edition
        is_new = [each.contents for each in new.manifests] != [each.contents for each in old.manifests]
        if new.manifests not in (old.manifests, Edition.read(snapshot.store, "pending").manifests):
            new.write(snapshot.store, "pending")  # so that a run that follows need not read the files again
        is_new |= (new.kept_from, new.file.contracts) != (old.kept_from, old.file.contracts) or not snapshot.reads_as(
            old.file
        )
        is_new |= has_news(snapshot)
        champion = versions.champion(snapshot.views)
        tables = [(ROWS, snapshot), (FEATURES, snapshot), (SCORES, champion)]
        tables += [(MONITORING, champion)] * snapshot.workflow.is_monitored
        stale = [month for month in snapshot.months if not all(each.is_fresh(view, month) for each, view in tables)]
    except UserError:
        return run.workspace.months  # the run meets the same fault, and reports it where people look
    if stale:
        return [month for month in snapshot.months if stale[0] <= month <= stale[-1]]
    return [] if _is_finished(snapshot) and not is_new and not staleness(snapshot) else snapshot.months[-1:]


def is_quiet(workspace: Workspace) -> bool:
    """Whether a night surely has nothing to do. It is quick, since it reads no input's rows and asks no database."""
    edition = Edition.read(workspace.store)
    if (
        edition.code != code_digest()
        or not workspace.staging.erased.is_carried_out
        or listings(workspace, Effort.REMOTE) != listings_in(edition.file)
        or not _is_finished(workspace)
    ):
        return False
    with running(workspace, wait=False) as run:
        return not stale_months(run)


def _is_finished(workspace: Workspace) -> bool:
    done = read_record(workspace.store / FINISHED)
    return all(done.get(name) == _state(workspace, name) for name in _last_steps(workspace))


def _last_steps(workspace: Workspace) -> list[str]:
    """The nightly assets from the scores on that have no months, and so no stamps, of their own."""
    nodes = dropwhile(lambda node: node.name != "scores", graph(workspace.workflow))
    return [node.name for node in nodes if node.runs == "nightly" and not node.monthly]


def _state(workspace: Workspace, name: str) -> str:
    try:  # someone may have dropped or emptied a published table
        published = name == "published" and outputs.publisher(workspace).signature()
    except UserError:
        return "unreachable"  # the run meets the same fault, and reports it
    files = (path for table in ("scores", "monitoring") for path in sorted((workspace.store / table).glob("*.parquet")))
    stamps = (workspace.store.stamp(path.parent.name, path.stem) for path in files)
    may_score = [version.number for version in versions.versions(workspace) if version.may_score]
    return signature([stamp.get("inputs") for stamp in stamps], workspace.workflow.settings(), may_score, published)


def note_finished(workspace: Workspace, name: str) -> None:
    """So that a run that dies after the scores, but before it has published them, is taken up again."""
    if name in _last_steps(workspace):
        path = workspace.store / FINISHED
        done, state = read_record(path), _state(workspace, name)
        if done.get(name) != state:
            workspace.store.write_record(path, done | {name: state})


def note_unfinished(workspace: Workspace) -> None:
    """So that the night after a failed one runs, and shows that all is well, though the inputs are as they were."""
    with suppress(OSError):
        (workspace.store / FINISHED).unlink()
