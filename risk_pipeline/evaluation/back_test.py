"""The policy, back-tested: what each decision and rule does, what other limits would do, and who is swapped."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.evaluation.comparison import lead_in_words
from risk_pipeline.evaluation.cutoff import at_stake, row_costs
from risk_pipeline.evaluation.decided import ACTIONS, APPROVE, DECLINE, Decided, numbers
from risk_pipeline.evaluation.evidence import Finding
from risk_pipeline.evaluation.figures import Record, by, table, words
from risk_pipeline.evaluation.metrics import Ranking, decision_rates, mean

FLAGGED = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)


def back_test(decided: Decided) -> Finding:
    known, flagged = decided.known, decided.flagged
    rates = decision_rates(decided.bad[known], flagged[known], decided.weight[known])
    rates["flagged"] = decided.part_of(flagged)
    finding = Finding(metrics={"cutoff": decided.limit[0], "at_cutoff": rates})
    if not decided.has_both:
        return finding
    text = decided.policy
    if not known.all():
        text += (
            f" Shares count all {len(known):,} scored rows of the test. Bad rates and costs count only the"
            f" {known.sum():,} that have a label, so they flatter where many have none."
        )
    return finding + Finding([Note(text)]) + _strategy(decided) + _limits(decided) + _swaps(decided)


def _costs(decided: Decided) -> np.ndarray | None:
    """Actions by rows: what each labelled row would cost, weighted. Nobody reviews a declined row."""
    if not (costs := decided.workflow.evaluation.costs):
        return None
    passed, reviewed = row_costs(decided.bad, decided.amount, costs)
    return np.array([passed, reviewed, reviewed - costs.review]) * decided.weight * decided.known


def _strategy(decided: Decided) -> Finding:
    costs, records = _costs(decided), []
    for action, name in enumerate(ACTIONS):
        if not (rows := decided.decision == action).any() and action == DECLINE:
            continue
        record = {"decision": name, "rows": int(rows.sum()), "share": decided.part_of(rows)}
        record |= {} if decided.known.all() else {"labelled": int((rows & decided.known).sum())}
        record |= {
            "predicted": mean(decided.probability, decided.weight * rows),
            "bad_rate": decided.bad_rate(rows),
            "share_of_bad_rows": decided.part_of(rows, decided.bad),
        }
        if decided.amount is not None:
            record["share_of_bad_amount"] = decided.part_of(rows, decided.bad * at_stake(decided.amount))
        records.append(record | ({} if costs is None else {"cost": costs[action, rows].sum()}))
    shown = table("Strategy", records, shares=("share_of_bad_rows", "share_of_bad_amount"))
    rules = _rules(decided, costs)
    note = (
        "Hits are the rows for which a rule holds, and precision is their bad rate. Without the rule, the rows that it"
        " alone decides would get another decision."
    )
    blocks: list[ReportBlock] = [shown, table("Rules", rules, note, fold=False)] if rules else [shown]
    return Finding(blocks, {"strategy": by("decision", records), "rules": by("rule", rules)})


def _rules(decided: Decided, costs: np.ndarray | None) -> list[Record]:
    records = []
    for rule in decided.rules:
        without = decided.under([other for other in decided.rules if other is not rule])
        alone = np.flatnonzero(without != decided.decision)
        record = {
            "rule": rule.name,
            "then": ACTIONS[rule.action],
            "hits": int(rule.hits.sum()),
            "precision": decided.bad_rate(rule.hits),
            "decided_alone": len(alone),
            "bad_among_them": int(decided.bad[alone].sum()),
        }
        if costs is not None:
            record["cost_saved"] = (costs[without[alone], alone] - costs[rule.action, alone]).sum()
        records.append(record)
    return records


def _limits(decided: Decided) -> Finding:
    """One limit for all rows, moved from flagging none to flagging all. The rules stay in force."""
    free, costs = decided.left_to_limits, _costs(decided)
    negated, step = np.unique(-decided.probability[free], return_inverse=True)
    score = np.empty(len(negated))
    score[step] = decided.score[free]

    def flagged(values: np.ndarray) -> np.ndarray:
        """The sum over flagged rows at each limit, and last under the policy itself."""
        sums = values[~free & decided.flagged].sum() + np.append(0, np.bincount(step, values[free]).cumsum())
        return np.append(sums, values[decided.flagged].sum())

    every, bad, good = (decided.weight * rows for rows in (1, decided.bad, decided.y == 0))
    caught, refused = flagged(bad), flagged(good)
    left = bad.sum() + good.sum() - caught - refused
    steps = {
        "approved": 1 - flagged(every) / every.sum(),
        "cutoff": np.concatenate([[np.nan], -negated, decided.limit[:1]]),
        "score": np.concatenate([[np.nan], score, decided.limit[1:]]).round(),
        "bad_rate_of_approved": (bad.sum() - caught) / np.where(left > 1e-9 * every.sum(), left, np.nan),
        "bad_rows_caught": caught / bad.sum(),
        "good_rows_flagged": refused / good.sum(),
    }
    chosen, marks, metrics = len(caught) - 1, {}, {}
    if costs is not None:
        now = np.take_along_axis(costs, decided.decision[None], axis=0)[0]
        stopped = np.where(decided.flagged, now, costs[1])
        cost = steps["cost"] = costs[APPROVE].sum() + flagged(stopped - costs[APPROVE])
        marks[int(cost[:chosen].argmin())] = "cheapest in hindsight"
        metrics["cost"] = {"at_cutoff": cost[chosen], "flagging_none": costs[APPROVE].sum(), "least": cost.min()}

    def nearest(shares: np.ndarray) -> list[int]:
        return np.interp(shares, 1 - steps["approved"][:chosen], np.arange(chosen)).round().astype(int).tolist()

    others = {at for at in {*nearest(np.array(FLAGGED)), *marks} if steps["approved"][at] != steps["approved"][chosen]}
    records = [
        {key: values[at] for key, values in steps.items()} | {"remark": (marks | {chosen: "chosen"}).get(at, "")}
        for at in sorted([*others, chosen], key=lambda at: -steps["approved"][at])
    ]
    note = (
        "Rows at the cut-off's probability and score, or riskier, are flagged. The chosen line is the policy in force."
    )
    note += " Its rules apply in every line." * bool(decided.rules)
    shown = table("Cut-offs", records, note, ("bad_rate_of_approved", "bad_rows_caught", "good_rows_flagged"))
    charts = _curves(steps, sorted({*nearest(np.linspace(0, 1, 120) ** 2), *marks}))
    return Finding([*charts, shown], metrics | {"approvals": records})


def _curves(steps: dict[str, np.ndarray], at: list[int]) -> list[ReportBlock]:
    curves = {"bad rate of approved rows": "bad_rate_of_approved"}
    curves |= {"cost": "cost"} if "cost" in steps else {"bad rows caught": "bad_rows_caught"}
    frame = pd.DataFrame({"rows approved": steps["approved"][at]} | {k: steps[v][at] for k, v in curves.items()})
    percent = [name for name in frame if name != "cost"]
    titles = ("Bad rate", "Cost" if "cost" in steps else "Bad rows caught")
    return [
        Chart(f"{title} against approval rate", "line", frame, "rows approved", [name], percent=percent)
        for title, name in zip(titles, curves, strict=True)
    ]


def _swaps(decided: Decided) -> Finding:
    finding = Finding()
    if decided.previous is not None:
        finding += _swap(decided, "previous", "the previous version", decided.previous)
    if existing := decided.workflow.evaluation.existing_score:
        risk = numbers(decided.context, existing.column) * (-1 if existing.higher_is == "safer" else 1)
        finding += _swap(decided, "existing_score", existing.column, risk)
    return finding


def _swap(decided: Decided, key: str, name: str, risk: np.ndarray) -> Finding:
    both = ~np.isnan(risk)
    ours, theirs = decided.ranking(both), decided.ranking(both, risk)
    if not ours.has_both:
        return Finding([Note(f"Too few test rows have a score from {name} for a comparison.")])
    now, free = decided.flagged, both & decided.left_to_limits
    before = now.astype(np.float64)  # the rules decide alike under either score
    if decided.weight[free].any():
        riskiest = Ranking(decided.bad[free], risk[free], decided.weight[free]).riskiest
        before[free] = riskiest(decided.part_of(now, free)).round(9)
    sets = {
        "approved by both": ~now * (1 - before),
        "swapped in: approved only now": ~now * before,
        "swapped out: flagged only now": now * (1 - before),
        "flagged by both": now * before,
    }
    records = [
        {"set": title, "rows": round(part[both].sum()), "share": decided.part_of(part, both)}
        | ({} if decided.known.all() else {"labelled": round(part[both & decided.known].sum())})
        | {"bad_rate": decided.bad_rate(part * both)}
        for title, part in sets.items()
    ]
    lead = ours.lead_over(theirs)
    note = f"Both approve the same share of rows. The AUC of {name} is {words(theirs.auc)}."
    note += "" if both.all() else f" {(~both).sum():,} rows that it does not score are left out."
    blocks: list[ReportBlock] = [
        Note(lead_in_words("This model", name, lead)),
        table(f"Swap sets against {name}", records, note),
    ]
    return Finding(blocks, {key: {"name": name, "auc": theirs.auc, "auc_lead": lead, "swap_sets": by("set", records)}})
