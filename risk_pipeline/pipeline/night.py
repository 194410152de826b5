"""What tonight's run has to do, and remembering that it got to the end."""

from risk_pipeline.errors import UserError
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.features import FEATURES
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.reading.sources import scan
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring.monitoring import MONITORING
from risk_pipeline.pipeline.scoring.scores import SCORES
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import read_record, signature


def stale_months(session: Session) -> list[str]:
    """The stretch of months that a run must cover, or nothing. The caller holds the lock."""
    try:
        manifest = scan(session)
        session.staging.propose(manifest)
        is_new = manifest.contents != session.staging.accepted().contents
        session.use(manifest)
        versions.scoring(session)
        tables = [ROWS, FEATURES, SCORES, *([MONITORING] if session.workflow.is_monitored else [])]
        stale = [month for month in session.months if not all(table.is_fresh(session, month) for table in tables)]
    except UserError:
        return session.months  # the run meets the same fault, and reports it where people look
    finally:
        session.forget()
    if stale:
        return [month for month in session.months if stale[0] <= month <= stale[-1]]
    done = read_record(session.store / "finished.json")
    is_finished = all(done.get(name) == _state(session) for name in _last_steps(session))
    return [] if is_finished and not is_new else session.months[-1:]


def _last_steps(session: Session) -> list[str]:
    """The nightly assets that have no months, and so no stamps, of their own."""
    nodes = graph(session.workflow)
    return [
        node.name
        for node in nodes
        if node.runs == "nightly" and not node.monthly and node.name not in ("sources", "rows", "features")
    ]


def _state(session: Session) -> str:
    stamps = (session.store.stamp(table, month) for table in ("scores", "monitoring") for month in session.months)
    return signature([stamp.get("inputs") for stamp in stamps], session.workflow.settings())


def note_finished(session: Session, name: str) -> None:
    """So that a run that dies after the scores, but before it has published them, is taken up again."""
    if name in _last_steps(session):
        path = session.store / "finished.json"
        done, state = read_record(path), _state(session)
        if done.get(name) != state:
            session.store.write_record(path, done | {name: state})
