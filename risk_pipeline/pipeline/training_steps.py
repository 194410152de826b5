"""What the assets that train do, and what they show."""

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note, Table
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import CheckFailed, HeldBack
from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.reports.page import render
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.card_files import export_card
from risk_pipeline.store.folder import signature
from risk_pipeline.training import cost_studies, retraining
from risk_pipeline.training.coverage import coverage
from risk_pipeline.training.fitting import training
from risk_pipeline.training.refit import refit_on_all_rows
from risk_pipeline.training.report import look_ahead, selection_blocks
from risk_pipeline.training.report_status import restate
from risk_pipeline.training.split import split as split_rows
from risk_pipeline.training.testing import evaluate
from risk_pipeline.training.validation import validated


def split(request: Request) -> Result:
    snapshot, test = request.snapshot, request.snapshot.workflow.split.test
    last = f"{test.last:%Y-%m}" if test else snapshot.months[-1]
    needed = [month for month in snapshot.months if month <= last and snapshot.manifest.main.rows(month)]
    if missing := [month for month in needed if not FEATURES.is_fresh(snapshot, month)]:
        raise CheckFailed(
            "no_missing_months",
            f"Features are missing or out of date for {', '.join(missing)}. Backfill them, or materialize all months.",
        )
    data = coverage(snapshot)
    figures = {f"{side} rows": each["rows"] for side, each in data.figures["split"].items()}
    sides = split_rows(snapshot)
    version = signature(sides.train.signature(snapshot), sides.test.signature(snapshot))
    return Result(data.state, figures, data.blocks, version=version)


def selection(name: str, request: Request) -> Result:
    chosen = training(request.snapshot).selection(name)
    if chosen.stop:
        raise CheckFailed("safe_to_go_on", chosen.stop)
    settings = request.snapshot.workflow.selection[name]
    figures = {"columns kept": len(chosen.kept), "columns dropped": len(chosen.verdicts) - len(chosen.kept)}
    result = Result(
        f"{len(chosen.kept)} of {len(chosen.verdicts)} columns kept",
        figures,
        selection_blocks(chosen, settings),
    )
    if settings.kind == "leaks" and chosen.verdicts["likely_leak"].any():
        result.problems["no_likely_leak"] = "\n".join(
            e.text for e in chosen.blocks if isinstance(e, Note) and e.warning
        )
    return result


def _shown(part: Part) -> Result:
    return Result(part.summary or str(part.state), part.figures, part.blocks)


def part(model: str, name: str, request: Request) -> Result:
    fitted = training(request.snapshot).part(model, name)
    return Result(fitted.summary or "fitted", fitted.figures, fitted.blocks)


def model(name: str, request: Request) -> Result:
    fitted = training(request.snapshot).fitted(name)
    summary = ", ".join(filter(None, [f"{len(fitted.model.columns)} columns", fitted.summary]))
    # A card comes before the evidence for it.
    blocks = sorted(fitted.blocks, key=lambda block: not isinstance(block, Table) or block.may_fold)
    is_exported = name == request.snapshot.workflow.model and isinstance(fitted.model, PointsModel)
    return Result(summary, fitted.figures, blocks, path=request.snapshot.store / "card" if is_exported else None)


def validation(scheme: str, request: Request) -> Result:
    return _shown(validated(request.snapshot, scheme))


def evaluation(request: Request) -> Result:
    snapshot = request.snapshot
    done = evaluate(snapshot)
    refitted = None
    if request.run.retraining and snapshot.workflow.retraining.refit and done.version.may_score:
        refitted = refit_on_all_rows(snapshot, done)
    for version in filter(None, [done.version, refitted]):
        export_card(snapshot, version)
    restate(snapshot)
    versions.show_chosen(snapshot)
    metrics, sections = done.report.metrics, done.judgement.sections
    figures = {"model_version": done.version.number} | {
        name: metrics[name] for name in ("auc", "average_precision", "ks", "gini")
    }
    warnings = [Note(text, warning=True) for text in done.report.warnings]
    blocks = [*done.report.verdict.notes(), *warnings, *sections["Performance"], *sections.get("Models compared", [])]
    result = Result(
        f"version {done.version.number}, test AUC {metrics['auc']:.3f}",
        figures,
        blocks,
        path=done.version.folder / "report.html",
        version=signature(done.version.number, done.version.record["digest"]),
    )
    result.summary += f"; refitted with the test rows as version {refitted.number}" if refitted else ""
    if not done.version.may_score and done.version.number != snapshot.workflow.model_version:
        result.problems["not_worse"] = versions.held_back(snapshot, done.version)
        request.run.held_back = HeldBack(result.problems["not_worse"])
    return result


def refit(request: Request) -> Result:
    version = refit_on_all_rows(request.snapshot)
    restate(request.snapshot)
    parent, rows = version.record["refit_of"], version.record["training_rows"]
    summary = f"Version {version.number} is version {parent} refitted on {rows:,} rows, and has no test of its own."
    return Result(summary, {"model_version": version.number}, [Note(summary)], path=version.folder)


def retraining_value(request: Request) -> Result:
    return _shown(retraining.retraining_value(request.snapshot))


def look_ahead_cost(request: Request) -> Result:
    return _shown(cost_studies.look_ahead_cost(request.snapshot))


def label_delay_cost(request: Request) -> Result:
    return _shown(cost_studies.label_delay_cost(request.snapshot))


def write_study(workspace: Workspace, node: Node, result: Result) -> None:
    page = render(
        f"{workspace.name}: {node.name}",
        node.description,
        [],
        {"Results": result.blocks},
        [],
        look_ahead(workspace),
    )
    result.path = workspace.store / "studies" / f"{node.name}.html"
    workspace.store.write(result.path, page)
