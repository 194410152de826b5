"""What the assets that train do, and what they show."""

from risk_pipeline.core.exhibits import Note
from risk_pipeline.core.outcomes import Part
from risk_pipeline.errors import CheckFailed
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.features import FEATURES
from risk_pipeline.pipeline.node import Request, Result
from risk_pipeline.pipeline.training import trials
from risk_pipeline.pipeline.training.coverage import coverage
from risk_pipeline.pipeline.training.evaluation import evaluate
from risk_pipeline.pipeline.training.fitting import training
from risk_pipeline.pipeline.training.report import selection_exhibits
from risk_pipeline.pipeline.training.validation import validated


def split(request: Request) -> Result:
    session, test = request.session, request.session.workflow.split.test
    last = f"{test.last:%Y-%m}" if test else session.months[-1]
    needed = [month for month in session.months if month <= last and session.manifest.main.rows(month)]
    if missing := [month for month in needed if not FEATURES.is_fresh(session, month)]:
        raise CheckFailed(
            "no_missing_months",
            f"Features are missing or out of date for {', '.join(missing)}. Backfill them, or materialize all months.",
        )
    data = coverage(session)
    figures = {f"{side} rows": each["rows"] for side, each in data.figures["split"].items()}
    return Result(data.state, figures, data.exhibits)


def selection(name: str, request: Request) -> Result:
    chosen = training(request.session).selection(name)
    if chosen.stop:
        raise CheckFailed("safe_to_go_on", chosen.stop)
    settings = request.session.workflow.selection[name]
    figures = {"columns kept": len(chosen.kept), "columns dropped": len(chosen.verdicts) - len(chosen.kept)}
    result = Result(
        f"{len(chosen.kept)} of {len(chosen.verdicts)} columns kept",
        figures,
        selection_exhibits(chosen, settings),
    )
    if settings.kind == "leaks" and chosen.verdicts["likely_leak"].any():
        result.problems["no_likely_leak"] = "\n".join(
            e.text for e in chosen.exhibits if isinstance(e, Note) and e.warning
        )
    return result


def _shown(part: Part) -> Result:
    return Result(part.state if isinstance(part.state, str) else "done", part.figures, part.exhibits)


def part(model: str, name: str, request: Request) -> Result:
    fitted = training(request.session).part(model, name)
    return Result("done", fitted.figures, fitted.exhibits)


def model(name: str, request: Request) -> Result:
    fitted = training(request.session).fitted(name)
    return Result(f"{len(fitted.model.columns)} columns", fitted.figures, fitted.exhibits)


def validation(scheme: str, request: Request) -> Result:
    return _shown(validated(request.session, scheme))


def evaluation(request: Request) -> Result:
    session = request.session
    done = evaluate(session)
    if versions.newest_passed(session) and not session.workflow.model_version:
        versions.show_chosen(session)
    metrics, sections = done.report.metrics, done.judgement.sections
    figures = {"model_version": done.version.number} | {
        name: metrics[name] for name in ("auc", "average_precision", "ks", "gini")
    }
    warnings = [Note(text, warning=True) for text in done.report.warnings]
    exhibits = [*warnings, *sections["Performance"], *sections.get("Models compared", [])]
    result = Result(
        f"version {done.version.number}, test AUC {metrics['auc']:.3f}",
        figures,
        exhibits,
        path=done.version.folder / "report.html",
    )
    if done.rejected:
        result.problems["not_worse"] = done.rejected
    return result


def look_ahead_cost(request: Request) -> Result:
    return _shown(trials.look_ahead_cost(request.session))


def label_delay_cost(request: Request) -> Result:
    return _shown(trials.label_delay_cost(request.session))
