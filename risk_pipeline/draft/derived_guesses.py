"""The columns that an analyst would derive first: ages, distances, matches, and parts of addresses."""

from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.column_guesses import is_text, mostly, spread_rows
from risk_pipeline.draft.draft_text import sql_name
from risk_pipeline.features.derive import evaluate

EMAIL, IP_ADDRESS = r"\S+@\S+\.\S+", r"\d{1,3}(\.\d{1,3}){3}|[\da-fA-F]{0,4}(:[\da-fA-F]{0,4}){3,7}"
MOST_OF_A_SORT = 3
Place = tuple[str, str]  # the columns of latitude and longitude


@dataclass
class Derived:
    sql: dict[str, str] = field(default_factory=dict)
    of_addresses: list[str] = field(default_factory=list)  # kept only if they turn out to help
    places: list[Place] = field(default_factory=list)

    def values(self, rows: pd.DataFrame) -> pd.DataFrame:
        table = pa.Table.from_pandas(rows, preserve_index=False)
        found = {name: evaluate(sql, f"derive.{name}", table).to_pandas() for name, sql in self.sql.items()}
        return pd.DataFrame(found, pd.RangeIndex(len(rows))).set_axis(rows.index)


def derived_of(rows: pd.DataFrame, times: pd.Series | None, now: str, taken: list[str]) -> Derived:
    """`now` is the row's time in SQL."""
    found, some = Derived(places=_places(spread_rows(rows))), spread_rows(rows)

    def add(name: str, sql: str) -> str:
        found.sql[name := hints.fresh(name, [*taken, *found.sql])] = sql
        return name

    for name in (name for name in rows if rows[name].dtype.kind == "M" and times is not None):
        earlier = some[name].dt.tz_localize(None).rsub(times).dropna() / pd.Timedelta(days=1)
        if len(earlier) and (earlier >= 0).mean() >= 0.98:  # a later date was not known when the row was scored
            if earlier.quantile(0.02) > 10 * 365 and earlier.median() > 25 * 365:
                add("age", f"days_between({sql_name(name)}, {now}) / 365.25")
            else:
                add(f"days since {name}", f"days_between({sql_name(name)}, {now})")
    for one, other in list(combinations(found.places, 2))[:MOST_OF_A_SORT]:
        add("distance_km", f"distance_km({', '.join(map(sql_name, (*one, *other)))})")
    for name in rows:
        if mostly(some[name], EMAIL):
            found.of_addresses.append(add(f"{name} domain", f"email_domain({sql_name(name)})"))
        elif mostly(some[name], IP_ADDRESS):
            found.of_addresses.append(add(f"{name} network", f"ip_prefix({sql_name(name)}, 3)"))
            found.of_addresses.append(add(f"{name} block", f"ip_prefix({sql_name(name)}, 2)"))
    texts = [name for name in rows if is_text(some[name]) and some[name].nunique() >= 5]
    matching = [pair for pair in combinations(texts[:40], 2) if _often_match(some[list(pair)].dropna())]
    for one, other in matching[:MOST_OF_A_SORT]:
        add(f"same {one} {other}", f"{sql_name(one)} = {sql_name(other)}")
    return found


def _often_match(pair: pd.DataFrame) -> bool:
    """As the countries of a card and of its delivery address do."""
    return len(pair) >= 50 and 0.5 < (pair.iloc[:, 0] == pair.iloc[:, 1]).mean() < 0.995


def _places(rows: pd.DataFrame) -> list[Place]:
    """Neighbouring columns of degrees that are named so, or that move with another such pair."""
    fine = [
        n
        for n, each in rows.items()
        if each.dtype.kind == "f" and each.count() and (each.round(2) != each).mean() > 0.5
    ]
    pairs = [(a, b) for a, b in pairwise(map(str, rows)) if {a, b} <= set(fine)]
    pairs = [(b, a) if hints.says(b, hints.LATITUDE) and hints.says(a, hints.LONGITUDE) else (a, b) for a, b in pairs]
    pairs = [(a, b) for a, b in pairs if rows[a].abs().max() <= 90 and rows[b].abs().max() <= 180]

    def are_near(one: Place, other: Place) -> bool:
        if set(one) & set(other) or not abs(rows[one[0]].corr(rows[one[1]])) < 0.8:
            return False
        is_on_land = np.abs(rows[list(one)].median()).min() > 2
        return is_on_land and all(
            (rows[a] - rows[b]).abs().median() < rows[a].std() / 3 for a, b in zip(one, other, strict=True)
        )

    named = [(a, b) for a, b in pairs if hints.says(a, hints.LATITUDE) and hints.says(b, hints.LONGITUDE)]
    return named or [one for one in pairs[:30] if any(are_near(one, other) for other in pairs[:30])]
