"""A lender's assets: the definition of bad, reject inference, the master scale, the document and the loan book."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.errors import UserError
from risk_pipeline.monitoring import loan_book
from risk_pipeline.pipeline.node import Check, Node, Request, Result, under_champion
from risk_pipeline.pipeline.training_steps import write_study
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import read_record, signature
from risk_pipeline.training import bad_definition as definition
from risk_pipeline.training.fitting import training
from risk_pipeline.training.gate import is_same
from risk_pipeline.training.master_scale import master_scale
from risk_pipeline.training.reject_inference import inference
from risk_pipeline.training.report_status import metrics_of
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.lending import Document

NO_EARLY_ARREARS = Check("no_early_arrears", "The latest vintages pay as their scores say they should.", blocking=False)
PDS_HOLD = Check("pds_hold", "In the two latest periods, no grade has too many defaults for its PD.", blocking=False)


def with_lending(workflow: Workflow, nodes: list[Node]) -> list[Node]:
    """The graph with those of a lender's assets that the workflow calls for, each straight after what it needs."""
    last_selection = [node.name for node in nodes if node.name.startswith("columns_")][-1]
    added, whole = list(_nodes(workflow, last_selection)), []
    for node in nodes:
        if (
            workflow.rejects
            and not node.name.startswith("columns_")
            and node.after[:1]
            and node.after[0].startswith("columns_")
        ):
            node = replace(node, after=[*node.after, "reject_inference"])
        if node.name == "evaluation" and definition.has_definition(workflow):
            node = replace(node, after=[*node.after, "bad_definition"])
        whole += [node, *(each for each in added if each.after == [node.name])]
    return whole


def _nodes(workflow: Workflow, last_selection: str) -> Iterator[Node]:
    if definition.has_definition(workflow):  # it needs no model, so a lender can choose the definition by it
        about = "Who is left to learn from, with vintage curves and roll rates where there are monthly arrears."
        yield _with_page("bad_definition", about, "rows", _bad_definition)
    if workflow.rejects:
        about = "The declined applicants of the training period, with the outcomes that models take them to have."
        yield _with_page("reject_inference", about, last_selection, _reject_inference)
    if workflow.master_scale:
        about = "PDs anchored to the long-run rate, the grades, and their back-tests on the test rows."
        yield _with_page("master_scale", about, "evaluation", _master_scale)
    about = "The tested version's data, definitions, overrides, tests and limits, as a Word file to sign."
    is_wanted = "document" in workflow.model_fields_set
    yield Node("model_document", about, ["evaluation"], _document, "training" if is_wanted else "on request")
    if loan_book.has_early_arrears(workflow):
        about = "Each vintage's early arrears, against what its scores would give."
        yield under_champion(_with_page("early_arrears", about, "scores", _early_arrears, NO_EARLY_ARREARS))
    if loan_book.has_back_test(workflow):
        about = "Each grade's PD against its defaults, period by period as outcomes mature."
        yield under_champion(_with_page("grade_back_test", about, "scores", _grade_back_test, PDS_HOLD))


def _with_page(
    name: str, description: str, after: str, work: Callable[[Request], tuple[str, Part]], check: Check | None = None
) -> Node:
    """An asset that writes a page under `studies/`, and its whole tables beside that. One with a check runs nightly."""

    def make(request: Request) -> Result:
        (summary, part), store = work(request), request.snapshot.store
        result = Result(summary, blocks=part.blocks)
        write_study(request.snapshot, node, result)
        for title, table in part.state.items() if isinstance(part.state, dict) else ():
            store.write(store / "studies" / f"{title}.csv", table.to_csv(index=False))
        if check and (alarms := [block.text for block in part.blocks if isinstance(block, Note) and block.warning]):
            result.problems[check.name] = "\n".join(alarms)
        return result

    node = Node(name, description, [after], make, "nightly" if check else "training", checks=(check,) if check else ())
    return node


def _bad_definition(request: Request) -> tuple[str, Part]:
    part = definition.bad_definition(request.snapshot)
    return "{left:,} rows have a known outcome, {bad:,} of them bad".format(**part.figures["bad_definition"]), part


def _reject_inference(request: Request) -> tuple[str, Part]:
    part = inference(training(request.snapshot))
    figures = part.figures["reject_inference"]
    inferred = f"{figures['inferred_bad_rate']:.1%} taken as bad" if "inferred_bad_rate" in figures else "not inferred"
    return f"{figures['declined']:,} declined, {inferred}", part


def _master_scale(request: Request) -> tuple[str, Part]:
    part = master_scale(request.snapshot)
    return f"{len(part.state['grades'])} grades, mean PD {part.figures['master_scale']['mean_pd']:.2%}", part


def _early_arrears(request: Request) -> tuple[str, Part]:
    part = loan_book.early_arrears(request.snapshot)
    table = part.state.get("early_arrears")
    return f"{0 if table is None else table['vintage'].nunique()} vintages", part


def _grade_back_test(request: Request) -> tuple[str, Part]:
    part = loan_book.grade_back_test(request.snapshot)
    table = part.state.get("grade_back_test")
    return f"{0 if table is None else table['period'].nunique()} periods tested", part


def _document(request: Request) -> Result:
    snapshot = request.snapshot
    tested = [version for version in versions.versions(snapshot) if (version.folder / "sections.json").exists()]
    if not tested:
        raise UserError(
            f"No version of {snapshot.name} has a report to describe. Run `risk-pipeline run {snapshot.name}`."
        )
    # The workflow file may have gone back to an earlier model, which then keeps its number.
    bundle = training(snapshot).bundle(snapshot.workflow.model)
    version = next((each for each in reversed(tested) if is_same(each, training(snapshot), bundle)), tested[-1])
    return write_document(request, version, snapshot.workflow.document)


def write_document(request: Request, version: versions.Version, settings: Document) -> Result:
    """A document that someone has edited in place is kept under another name before a new one is written."""
    from risk_pipeline.training.model_document import model_document  # python-docx and Matplotlib are slow to import

    store, summary = request.snapshot.store, f"version {version.number}"
    path = store / "documents" / f"version_{version.number}.docx"
    metrics = metrics_of(version)
    shown = hashlib.sha256((version.folder / "sections.json").read_bytes()).hexdigest()
    inputs = signature(
        shown, metrics | {"about": metrics["about"] | {"date": ""}}, settings.model_dump(), version.standing
    )
    stamp = read_record(stamp_file := path.with_name(f".{path.stem}.json"))
    if path.exists() and stamp.get("inputs") == inputs:
        return Result(summary, path=path)
    data = model_document(version, request.snapshot.name, settings)
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != stamp.get("sha256"):
        edited = datetime.fromtimestamp(path.stat().st_mtime).astimezone()
        kept = path.rename(path.with_stem(f"{path.stem}_edited_{edited:%Y%m%d_%H%M%S}"))
        summary += f"; your edited copy is now {kept.name}"
    store.write(path, data)
    store.write_record(stamp_file, {"inputs": inputs, "sha256": hashlib.sha256(data).hexdigest()})
    return Result(summary, path=path)
