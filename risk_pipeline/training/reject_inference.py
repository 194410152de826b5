"""Reject inference: giving declined applicants an outcome, so that a model learns from all who apply.

A first fit on known outcomes scores the declined applicants of the same period. Only models see the inferred rows.
Column selection, the leak guard and every test keep to known outcomes.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Part, Transform
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.dataset.conditions import DECLINED, columns_of, holds
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.names import EXCLUDED, TIME
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import as_sample, read_features
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.lending import Rejects

if TYPE_CHECKING:
    from risk_pipeline.training.fitting import Fitting

BANDS = 10
PRIOR_ROWS = 10  # a band with few known outcomes leans on its mean probability, as if that came from so many rows
FEWEST_KNOWN = 30
METHODS = {
    "none": "Their outcomes are not inferred, so the model learns from accepted applicants alone.",
    "fuzzy": "By fuzzy augmentation, each counts as partly bad and partly good, by its probability.",
    "parcelling": "By parcelling, a random share of each band counts as bad, after the known bad rate of that band.",
    "hard_cutoff": "By a hard cut-off, the riskiest count as bad and the rest as good.",
}


def infers(workflow: Workflow) -> bool:
    return bool(workflow.rejects and workflow.rejects.method != "none")


def declined_rows(snapshot: Snapshot, known: RowSet) -> RowSet:
    """The declined applicants of the period that these rows cover."""
    workflow = snapshot.workflow
    assert workflow.rejects
    columns = [EXCLUDED, *columns_of(snapshot, workflow.rejects.when, DECLINED), *filter(None, [workflow.weight])]
    months = np.unique(known.month)
    parts = [ROWS.read(snapshot, snapshot.months[at], columns + [TIME] * bool(workflow.time)) for at in months]
    rows, sizes = pa.concat_tables(parts), list(map(len, parts))
    weight = rows[workflow.weight].fill_null(0).to_numpy().astype(np.float64) if workflow.weight else np.ones(len(rows))
    chosen = holds(snapshot, workflow.rejects.when, DECLINED, rows) & ~rows[EXCLUDED].to_numpy() & (weight > 0)
    time = None
    if known.time is not None:
        time = rows[TIME].to_numpy()
        chosen &= (time >= known.time[0]) & (time <= known.time[-1])
    position = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
    return RowSet(np.repeat(months, sizes), position, np.zeros(len(rows), np.int8), weight, time).take(chosen)


def inference(fitting: "Fitting") -> Part:
    """Its state is each declined applicant's inferred share of bad, in the order of `declined_rows`."""
    snapshot, settings = fitting.snapshot, fitting.workflow.rejects
    assert settings

    def run() -> Part:
        declined, known = declined_rows(snapshot, fitting.rows), fitting.sample
        if not len(declined):
            raise UserError(f"{DECLINED}: no applicant of the training period meets it. Check its column and spelling.")
        bundle = fitting.on_known_outcomes().bundle(fitting.workflow.model)
        frame = to_frame(read_features(snapshot, declined, bundle.reads))
        _refuse_columns_of_booked_loans(known.X, bundle.typed(frame), bundle.model.columns)
        ours = bundle.predict(to_frame(read_features(snapshot, fitting.rows, bundle.reads)))
        theirs = bundle.predict(frame)
        edges = np.unique(np.quantile(np.r_[ours, theirs], np.arange(1, BANDS) / BANDS, method="lower"))
        our_band, their_band = (np.searchsorted(edges, each) for each in (ours, theirs))
        rate = _rates(known, ours, our_band, theirs, their_band)[their_band]
        bad = inferred_shares(settings, theirs, declined.weight, their_band, rate, fitting.workflow.seed)
        points = known.scale.points(logit(np.r_[ours, theirs]))
        everyone = pd.DataFrame({"band": np.r_[our_band, their_band], "score": points, "y": np.r_[known.y, bad]})
        everyone["weight"] = np.r_[known.weight, declined.weight]
        everyone["is_declined"] = np.arange(len(everyone)) >= len(known)
        return _shown(bad, everyone, settings)

    return fitting.study("reject_inference", None, run)


def inferred_shares(
    settings: Rejects, probability: np.ndarray, weight: np.ndarray, band: np.ndarray, rate: np.ndarray, seed: int
) -> np.ndarray:
    """How much of each declined applicant counts as bad. `rate` is the known bad rate of each one's band."""
    raised = expit(logit(rate if settings.method == "parcelling" else probability) + np.log(settings.odds_factor))
    if settings.method in ("fuzzy", "none"):
        return raised
    if settings.method == "hard_cutoff":
        order = np.argsort(-probability, kind="stable")
        return _first(order, weight, float(raised @ weight))
    shuffled, bad = np.random.default_rng(seed).permutation(len(band)), np.zeros(len(band))
    for own in (shuffled[band[shuffled] == each] for each in np.unique(band)):
        bad += _first(own, weight, float(raised[own] @ weight[own]))
    return bad


def _first(order: np.ndarray, weight: np.ndarray, total: float) -> np.ndarray:
    """1 for the first rows in this order, until they weigh as near to `total` as they can."""
    chosen = np.zeros(len(weight))
    chosen[order] = weight[order].cumsum() - weight[order] / 2 < total
    return chosen


def _rates(known: Sample, ours: np.ndarray, band: np.ndarray, theirs: np.ndarray, their_band: np.ndarray) -> np.ndarray:
    everyone = np.r_[band, their_band]
    expected = np.bincount(everyone, np.r_[ours, theirs], BANDS) / np.maximum(np.bincount(everyone, None, BANDS), 1)
    weight = known.weight / known.weight.mean()
    bad, rows = np.bincount(band, known.y * weight, BANDS), np.bincount(band, weight, BANDS)
    return (bad + PRIOR_ROWS * expected) / (rows + PRIOR_ROWS)


def _refuse_columns_of_booked_loans(known: pd.DataFrame, declined: pd.DataFrame, columns: list[str]) -> None:
    for name in columns if len(declined) >= FEWEST_KNOWN else ():
        if name in declined and declined[name].isna().all() and known[name].isna().mean() < 0.5:
            raise UserError(
                f"rejects: no declined applicant has a value in '{name}', so it is filled in after the decision and "
                "will be empty when you score an application. List it under `ignore`."
            )


def with_inferred(
    fitting: "Fitting", sample: Sample, positions: np.ndarray, transforms: list[Transform]
) -> tuple[Sample, np.ndarray]:
    """A model's sample with the declined applicants added in time order. Their positions follow the training rows'."""
    snapshot, known, settings = fitting.snapshot, fitting.rows, fitting.workflow.rejects
    assert settings
    declined, bad = declined_rows(snapshot, known), inference(fitting).state
    twice = np.repeat(np.arange(len(declined)), 2)
    y = np.resize(np.array([0, 1], np.int8), len(twice))
    weight = settings.weight * declined.weight[twice] * np.where(y, bad[twice], 1 - bad[twice])
    own_groups = np.arange(len(known)) if known.group is None else known.group
    grades = fitting.workflow.label.grades
    inferred = replace(
        declined.take(twice),
        y=y,
        weight=weight,
        grade=(y * (len(grades) - 1)).astype(np.int16),
        group=own_groups.max() + 1 + twice,  # an applicant's two halves stay in one fold
    ).take(weight > 0)
    ours = replace(known, group=own_groups, known_at=None, earlier=None, matures=None).take(positions)
    both = RowSet(**{name: np.r_[own, getattr(inferred, name)] for name, own in vars(ours).items() if own is not None})
    order = np.lexsort((both.position, both.month))
    whole, _ = as_sample(snapshot, both.take(order), fitting.typing)
    X = whole.X
    for transform in transforms:
        X = transform.apply(X)
    places = np.r_[positions, len(known) + np.arange(len(inferred))]
    # An applicant's two halves are one applicant's worth of evidence, which sampling weights would count as more.
    counts_rows = sample.counts_rows or (settings.weight <= 1 and bool((known.weight == 1).all()))
    return replace(whole, X=X[sample.columns], fills=sample.fills, counts_rows=counts_rows), places[order]


def _shown(bad: np.ndarray, everyone: pd.DataFrame, settings: Rejects) -> Part:
    everyone["bad"] = everyone["y"] * everyone["weight"]
    known, declined = (everyone[everyone["is_declined"] == each] for each in (False, True))
    scores = everyone.groupby("band")["score"].agg(["min", "max"]).round().astype(int)
    table = pd.DataFrame({"score": scores["min"].astype(str) + " to " + scores["max"].astype(str)})
    rates, infers = {}, settings.method != "none"
    for name, count, rows in (("known", "accepted", known), ("inferred", "declined", declined)):
        sums = rows.groupby("band")[["bad", "weight"]].sum().reindex(table.index)
        table[count] = rows.groupby("band").size().reindex(table.index, fill_value=0)
        table[f"{name} bad rate"] = rate = sums["bad"] / sums["weight"]
        table[f"{name} odds"] = ((1 - rate) / rate.where(rate > 0)).round(1)
        rates[name] = float(rows["bad"].sum() / rows["weight"].sum())
    ratio = float(np.exp(logit(np.array(rates["inferred"])) - logit(np.array(rates["known"]))))
    share = float(declined["weight"].sum() / everyone["weight"].sum())
    text = (
        f"{len(declined):,} applicants of the training period were declined ({share:.0%}). {METHODS[settings.method]}"
    )
    figures = {"method": settings.method, "declined": len(declined), "known_bad_rate": rates["known"]}
    if infers:
        text += (
            f" Their inferred bad rate is {rates['inferred']:.1%}, against {rates['known']:.1%} known, so their odds "
            f"of bad are {ratio:.1f} times as high. That is an assumption. It is part of the figures of the "
            "fit, such as the bins' counts, but every test uses known outcomes only."
        )
        figures |= {"inferred_bad_rate": rates["inferred"], "odds_ratio": ratio, "odds_factor": settings.odds_factor}
    else:
        table = table.drop(columns=["inferred bad rate", "inferred odds"])
    note = "Bands hold a tenth of the applicants each, by the model of known outcomes. Odds are good to bad."
    shares = [name for name in table if name.endswith("rate")]
    blocks: list[ReportBlock] = [
        Note(text),
        Table("Known and inferred outcomes by band", table, note, shares),
        Chart("Bad rate by band", "bar", table[["score", *shares]], "score", shares, percent=shares),
    ]
    if infers and (unseen := int(table.loc[table["accepted"] < FEWEST_KNOWN, "declined"].sum())):
        warning = f"{unseen:,} declined applicants score where fewer than {FEWEST_KNOWN} outcomes are known."
        blocks.append(Note(f"{warning} What is inferred for them rests on no evidence.", warning=True))
    return Part(bad, blocks, {"reject_inference": figures})
