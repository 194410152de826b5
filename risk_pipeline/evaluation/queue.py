"""The daily review queue: one line a client and day, ranked by expected loss."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note
from risk_pipeline.evaluation.cutoff import at_stake
from risk_pipeline.evaluation.decided import REVIEW, Decided
from risk_pipeline.evaluation.evidence import Finding
from risk_pipeline.evaluation.figures import table
from risk_pipeline.evaluation.metrics import clusters, mean, ratio


def review_queue(frame: pd.DataFrame, budget: int, client: Sequence[str] = ("client",)) -> pd.DataFrame:
    """Each day's `budget` clients with the greatest expected loss, the sum of probability times amount.

    `frame` has `day`, the `client` columns, `probability` and perhaps `amount`, without which a row counts
    as 1. A line's `probability` and further columns, such as the id, are those of its costliest row.
    A row whose client columns are all missing is a line of its own.
    """
    keys = frame[list(client)]
    codes = np.full(len(frame), -1)
    if client:
        named = keys.groupby(list(client), dropna=False, sort=False, observed=True).ngroup()
        codes = np.where(keys.isna().all(axis=1), -1, named)
    line, day = _lines(pd.factorize(frame["day"], sort=True, use_na_sentinel=False)[0], codes)
    money = at_stake(frame["amount"].to_numpy(np.float64, na_value=np.nan)) if "amount" in frame else None
    loss = frame["probability"].to_numpy(np.float64) * (1 if money is None else money)
    expected = np.bincount(line, loss)
    rank = _ranks(day, expected)
    kept = np.flatnonzero(rank <= budget)
    kept = kept[np.lexsort((rank[kept], day[kept]))]
    costliest = pd.Series(loss).groupby(line).idxmax().to_numpy()
    queue = frame.iloc[costliest[kept]].reset_index(drop=True)
    totals = {"rows": np.bincount(line), "expected_loss": expected, "rank": rank}
    totals |= {} if money is None else {"amount": np.bincount(line, money)}
    queue = queue.assign(**{name: values[kept] for name, values in totals.items()})
    return queue[list(dict.fromkeys(["day", "rank", *client, "expected_loss", "rows", *queue.columns]))]


def _lines(day: np.ndarray, client: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's line, and each line's day."""
    days = day.max(initial=0) + 1
    line, keys = pd.factorize(clusters(client.astype(np.int64)) * days + day)
    return line, keys % days


def _ranks(day: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Each line's place in its day, from 1. Among equals the earlier line goes first."""
    order = np.lexsort((-priority, day))
    sizes = np.bincount(day)
    rank = np.empty(len(day), np.int64)
    rank[order] = np.arange(1, len(day) + 1) - np.repeat(sizes.cumsum() - sizes, sizes)
    return rank


def savings(decided: Decided) -> Finding:
    """What the queue would have caught in the test. Only the rows that the policy sends to review enter it."""
    budget, sent = decided.workflow.evaluation.daily_reviews, decided.decision == REVIEW
    if decided.time is None or decided.amount is None or not decided.has_both or not sent.any():
        return Finding()
    days = pd.factorize(decided.time.astype("datetime64[D]").view(np.int64))[0]
    client = np.full(len(sent), -1) if decided.client is None else decided.client
    money, p = at_stake(decided.amount)[sent], decided.probability[sent]
    losses = at_stake(decided.amount) * decided.bad * decided.weight
    line, day = _lines(days[sent], client[sent])
    lost = np.bincount(line, losses[sent])
    rank = _ranks(day, np.bincount(line, money * p))
    highest = np.zeros(len(day))
    np.maximum.at(highest, line, p)
    orders = {
        "by expected loss": rank,
        "by probability": _ranks(day, highest),
        "by amount": _ranks(day, np.bincount(line, money)),
    }
    saved = {name: np.bincount(places, lost).cumsum() for name, places in orders.items()}
    is_bad, records = np.bincount(line, decided.bad[sent]) > 0, []
    for size in sorted({max(budget // 4, 1), max(budget // 2, 1), budget, 2 * budget}):
        queued = rank <= size
        records.append(
            {
                "daily_reviews": size,
                "reviews": int(queued.sum()),
                "precision": mean(is_bad[queued]),
                "money_saved": lost[queued].sum(),
                "share_of_bad_amount": ratio(lost[queued].sum(), losses.sum()),
                "saved_a_review": mean(lost[queued]),
            }
        )
    chosen = next(record for record in records if record["daily_reviews"] == budget)
    sizes = np.unique(np.linspace(0, min(2 * budget, rank.max()), 100).astype(int))
    frame = pd.DataFrame({"reviews a day": sizes} | {name: total[sizes] for name, total in saved.items()})
    text = (
        f"Reviewing up to {budget:,} flagged clients a day saves {chosen['money_saved']:,.0f} of the"
        f" {losses.sum():,.0f} in bad rows over {days.max() + 1} test days, if a review stops the client's flagged"
        " rows of that day."
    )
    note = "Precision is the share of reviewed clients with a bad row that day."
    return Finding(
        [
            Note(text),
            Chart("Money saved, by the order of the queue", "line", frame, "reviews a day", list(saved)),
            table("Queue sizes", records, note, ("share_of_bad_amount",)),
        ],
        {"review_queue": chosen | {"bad_amount": losses.sum(), "days": days.max() + 1}},
    )
