"""Whether probabilities and bands mean what they say."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import Record, bounded, by, share_form, table
from risk_pipeline.evaluation.metrics import Ranking, mean, ratio, share


def observed(ranking: Ranking, rows: np.ndarray) -> Record:
    """The predicted and the observed bad rate of these rows."""
    y, weight = ranking.y[rows], ranking.weight[rows]
    return {
        "rows": len(y),
        "share": ratio(weight.sum(), ranking.all_bad + ranking.all_good),
        "bad": int(y.sum()),
        "predicted": mean(ranking.p[rows], weight),
        "bad_rate": share(y, weight, None if ranking.cluster is None else ranking.cluster[rows]),
    }


def calibration(evidence: Evidence) -> Finding:
    ranking = evidence.ranking
    # Bins of equal rows would put nearly all of a rare class into one, so predicted bad rows count for half.
    size = ranking.bad + ranking.good
    parts = [mass / (mass.sum() or 1) for mass in (size, size * ranking.thresholds)]
    mass = (parts[0] + parts[1]) / 2
    count = int(np.clip(len(ranking.y) // 50, 2, 10))
    bins = np.minimum((mass.cumsum() - mass / 2) * count, count - 1).astype(np.int8)[ranking.step]
    records = [observed(ranking, np.flatnonzero(bins == at)) for at in np.unique(bins)[::-1]]
    records = [record for record in records if record["share"] > 0]
    error = sum(r["share"] * abs(r["bad_rate"].value - r["predicted"]) for r in records)
    frame = bounded("predicted", (r["predicted"] for r in records), "observed", [r["bad_rate"] for r in records])
    note = f"Rows binned by probability. The mean gap from the diagonal is {error:.2%}. The band is the 95% interval."
    chart = Chart(
        "Observed against predicted bad rate",
        "line",
        frame,
        "predicted",
        ["observed"],
        note,
        low="low",
        high="high",
        diagonal=True,
        percent=list(frame),
    )
    return Finding([*_level(ranking), chart], {"calibration": records, "calibration_error": error}) + _bands(evidence)


def _level(ranking: Ranking) -> list[ReportBlock]:
    rate, predicted = ranking.bad_rate, mean(ranking.p, ranking.weight)
    if np.isnan(predicted):
        return []
    form = share_form(rate.value)
    verdict = "which is within chance"
    if not rate.low <= predicted <= rate.high:
        verdict = f"so its probabilities run {'high' if predicted > rate.value else 'low'} on these rows"
    return [Note(f"The model expects {predicted:{form}} bad rows and the test has {rate.value:{form}}, {verdict}.")]


def _bands(evidence: Evidence) -> Finding:
    band, score = evidence.scores["band"].array, evidence.scores["score"].to_numpy(np.float64)
    records = []
    for code, name in enumerate(band.categories):
        rows = np.flatnonzero(band.codes == code)
        points = f"{score[rows].min():.0f} to {score[rows].max():.0f}" if len(rows) else "–"
        records.append({"band": str(name), "scores": points} | observed(evidence.ranking, rows))
    shown = table("Bands", records, "Test rows, from the lowest risk to the highest.")
    frame = pd.DataFrame(shown.frame, columns=["band", "share", "bad rate"]).rename(columns={"share": "share of rows"})
    chart = Chart("Bad rate by band", "bins", frame, "band", ["share of rows", "bad rate"], percent=list(frame)[1:])
    return Finding([chart, shown], {"bands": by("band", records)})
