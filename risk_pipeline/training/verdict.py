"""The first page of a report: a manager's questions, answered in plain words from the version's metrics."""

from collections.abc import Iterable, Iterator
from typing import Any

from risk_pipeline.evaluation.figures import Record, between, estimate_in, share_form
from risk_pipeline.evaluation.metrics import Estimate
from risk_pipeline.reports.page import Verdict

MEASURES = {"auc": "AUC", "average_precision": "average precision", "ks": "KS", "accuracy": "accuracy"}
MOST_NAMED = 8


def verdict(metrics: Record) -> Verdict:
    """`metrics["status"]` says whether the version scores, which can change long after its test."""
    status, about = metrics.get("status", {}), metrics.get("about", {})
    headline, state = status.get("text", "This version has been tested."), status.get("state", "warning")
    suspects = metrics.get("gate", {}).get("suspects", [])
    if suspects and state == "good":
        leak = f"{listed(suspects)} predict{'s' * (len(suspects) == 1)} so well alone that a leak is likely"
        headline, state = f"{headline.removesuffix('.')}, but {leak}.", "warning"
    if not about:  # the report of an earlier release keeps its own summary
        return Verdict(state, headline, {})
    attention = [*filter(None, [metrics["look_ahead"]]), *metrics["warnings"], *_cautions(metrics)]
    return Verdict(
        state,
        headline,
        {
            "Why?": status.get("why", []),
            "Is it better?": [*_against_last(metrics.get("gate", {})), *_against_others(metrics)],
            "What is it worth?": list(_worth(metrics)),
            "What needs attention?": attention or ["Nothing: no check found a fault."],
            "On what data?": about["data"],
            "What counts as bad?": [about["bad"]],
            "What was left out?": about["left_out"],
        },
    )


def listed(names: list[str]) -> str:
    shown = [f"'{name}'" for name in names[:MOST_NAMED]] + [f"{len(names) - MOST_NAMED} more"] * (
        len(names) > MOST_NAMED
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _outcome(leads: Iterable[Estimate]) -> str:
    sides = {"Better than" if lead.low > 0 else "Worse than" for lead in leads if lead.low > 0 or lead.high < 0}
    return "Partly better and partly worse than" if len(sides) > 1 else min(sides, default="Not clearly different from")


def _against_last(gate: Record) -> Iterator[str]:
    if not gate.get("against"):
        yield from ["There is no earlier version to compare with."] * (bool(gate) and not gate["objections"])
        return
    outcome = _outcome(
        Estimate(each["new"] - each["old"], each["low"], each["high"]) for each in gate["measures"].values()
    )
    figures = ", and ".join(
        f"{MEASURES[key]} {each['new']:.3f} against {each['old']:.3f}" for key, each in gate["measures"].items()
    )
    yield f"{outcome} version {gate['against']}, on the same {gate['rows']:,} test rows: {figures}."


def _against_others(metrics: Record) -> Iterator[str]:
    if metrics["auc"] is None:
        return
    others = {name: each for name, each in metrics["models"].items() if name != metrics["model"] and ": " not in name}
    for name, each in sorted(others.items(), key=lambda pair: -pair[1]["auc"])[:2]:
        theirs = [estimate_in(each, f"{key}_difference") for key in ("auc", "average_precision")]
        outcome = _outcome(Estimate(-lead.value, -lead.high, -lead.low) for lead in theirs)
        yield (
            f"{outcome} the model '{name}'{f' ({about})' if (about := each['about']) else ''}: AUC {metrics['auc']:.3f}"
            f" against {each['auc']:.3f}, and average precision {metrics['average_precision']:.3f} against"
            f" {each['average_precision']:.3f}."
        )
    for key, words in (("existing_score", "the score in use"), ("single_column", "the best of its main columns alone")):
        if each := metrics.get(key):
            outcome = _outcome([estimate_in(each, "auc_lead")])
            yield f"{outcome} {words}, '{each['name']}': AUC {metrics['auc']:.3f} against {each['auc']:.3f}."


def _percent(value: Any) -> str:
    return "none" if value is None else f"{value:{share_form(value)}}"


def _worth(metrics: Record) -> Iterator[str]:
    if not (strategy := metrics.get("strategy")):
        return
    rates, approved = metrics["at_cutoff"], strategy["approve"]
    if not rates["flagged"]:
        yield "The policy flags no row of the test, so it catches nothing."
        return
    money = approved.get("share_of_bad_amount")
    of_money = "" if money is None else f", with {1 - money:.1%} of the bad amount"
    flags = f"In the test it flags {_percent(rates['flagged'])} of rows"
    # Where some rows have no label, as declined applicants have none, the figures are of two sets of rows.
    catches = ". Counting only rows that have a label, it catches" if "labelled" in approved else " and catches"
    yield (
        f"{flags}{catches} {rates['recall']:.1%} of the bad ones"
        f"{of_money}. Of the rows that it flags, {_percent(rates['precision'])} are bad; of those that it approves,"
        f" {_percent(approved['bad_rate'])}; and of all rows, {_percent(metrics['bad_rate'])}."
    )
    if cost := metrics.get("cost"):
        saved = cost["flagging_none"] - cost["at_cutoff"]
        yield (
            f"At your costs that {'saves' if saved >= 0 else 'loses'} {abs(saved):,.0f}: the test rows cost"
            f" {cost['at_cutoff']:,.0f}, against {cost['flagging_none']:,.0f} if all were approved."
        )
    if queue := metrics.get("review_queue"):
        yield (
            f"Reviewing up to {queue['daily_reviews']:,} clients a day would have saved {queue['money_saved']:,.0f} of"
            f" the {queue['bad_amount']:,.0f} lost in {queue['days']} days."
        )
    if accuracy := metrics.get("grade_accuracy"):
        yield f"It gives the right grade to {accuracy:.1%} of rows."


def _cautions(metrics: Record) -> Iterator[str]:
    """What a reader should know, though no step warned of it."""
    rate, predicted = estimate_in(metrics, "bad_rate"), metrics["predicted"]
    is_meant = metrics["about"].get("is_anchored")  # to a long-run default rate, and not to the test's
    if predicted and not is_meant and not rate.low / 1.1 <= predicted <= rate.high * 1.1:
        yield (
            f"Its probabilities run {'high' if predicted > rate.value else 'low'}: it expects {_percent(predicted)} bad"
            f" rows, and the test has {_percent(rate.value)}."
        )
    auc = estimate_in(metrics, "auc")
    if auc.high - auc.low > 0.1:
        yield f"The test is small, so its figures are rough: the 95% interval of AUC is {between(auc)}."
    if metrics["auc"] is not None and "hold-out within training" not in metrics["parts"]:
        yield "No training rows were held out, so the cut-off comes from rows that the model had seen."
