"""Generated import declarations of 2024, with inspections and the tables about firms.

Some firms of each role are risky. They are younger, change their names, spread over ports, keep each other's
company and understate prices. The part `planted` says which they are, and `outcomes` how an inspection of
each declaration would end.
"""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

START, DAYS = np.datetime64("2024-01-01"), 366
ID_COLUMNS = {
    "declarant": "Declarant ID",
    "owner": "Importer ID",
    "operator": "Courier ID",
    "overseas": "Seller ID",
}
EFFECTS = {"declarant": 1.2, "owner": 2.0, "operator": 0.6, "overseas": 1.4}  # on the log-odds of a seizure
TRADES = {
    "declarant": ["Customs Brokers", "Clearance", "Forwarding"],
    "owner": ["Trading", "Imports", "Industrial", "Wholesale", "Supply"],
    "operator": ["Lines", "Shipping", "Marine"],
    "overseas": ["Exports", "Manufacturing", "International"],
}
SYLLABLES = ["al", "bre", "cor", "dan", "el", "fen", "gal", "hol", "is", "jor", "kel", "lum", "mar", "nor"]
ENDINGS = ["a", "ex", "ia", "ion", "is", "o", "ora", "um", "vik", "wick", "ton", "mere"]
CHARACTERS = list("海通恒达瑞丰华远盛泰宏信安联昌隆")
COUNTRIES = np.array(["AU", "BR", "CL", "DE", "ID", "IT", "JP", "KR", "MY", "TH", "US", "VN"])
OFFICES, COMMODITIES = 12, 90


def generate(rows: int = 20_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(seed)
    counts = {
        "declarant": 12 + rows // 160,
        "owner": 30 + rows // 24,
        "operator": 20,
        "overseas": 20 + rows // 40,
    }
    firms = {role: _firms(random, role, count) for role, count in counts.items()}
    declarations, seized = _declarations(random, firms, rows)
    everyone = pd.concat(firms.values(), ignore_index=True)
    everyone["age"] = (30 + 365 * random.gamma(2, np.where(everyone["risky"], 1.6, 4.5))).astype(int)
    inspected = random.random(rows) < 0.45
    outcomes = declarations[["Declaration ID"]].assign(Outcome=np.where(seized, "seized", "released"))
    verdict = np.where(everyone["risky"], "high", "low")
    assessed = random.random(len(everyone)) < 0.75
    return {
        "declarations": declarations,
        "inspections": outcomes[inspected].reset_index(drop=True),
        "outcomes": outcomes,
        "register": _register(random, everyone),
        "penalties": _penalties(random, everyone),
        "dishonest": _dishonest(random, everyone),
        "firm_list": everyone[["Firm ID"]].assign(Risk=verdict)[assessed].reset_index(drop=True),
        "planted": everyone[["Firm ID", "role", "risky"]],
    }


def _days(offsets: np.ndarray) -> np.ndarray:
    return (START + offsets.astype("timedelta64[D]")).astype("datetime64[us]")


def _firms(random: np.random.Generator, role: str, count: int) -> pd.DataFrame:
    size = 1 / np.arange(1, count + 1) if role == "operator" else random.lognormal(0, 0.9, count)
    risky = np.arange(count) % 10 == 6
    ids = [f"{role[:2].upper()}{number:05}" for number in random.permutation(count * 7)[:count]]
    return pd.DataFrame({"Firm ID": ids, "role": role, "risky": risky, "size": size / size.sum()})


def _names(random: np.random.Generator, roles: pd.Series) -> list[str]:
    def name(role: str, a: int, b: int, c: int, d: int) -> str:
        if role == "owner" and d % 4 == 0:
            return "".join(CHARACTERS[each % len(CHARACTERS)] for each in (a, b, c)) + "贸易有限公司"
        stem = SYLLABLES[a % len(SYLLABLES)] + SYLLABLES[b % len(SYLLABLES)] + ENDINGS[c % len(ENDINGS)]
        return f"{stem.capitalize()} {TRADES[role][d % len(TRADES[role])]}"

    return [name(role, *draws) for role, draws in zip(roles, random.integers(0, 9999, (len(roles), 4)), strict=True)]


def _declarations(
    random: np.random.Generator, firms: dict[str, pd.DataFrame], rows: int
) -> tuple[pd.DataFrame, np.ndarray]:
    owners = firms["owner"]
    owner = random.choice(len(owners), rows, p=owners["size"])
    shady = owners["risky"].to_numpy()[owner]

    def habit(shares: np.ndarray, usual: int, strays: float) -> np.ndarray:
        """Each owner has a few usual choices. Risky ones stray from them three times as often."""
        habits = random.choice(len(shares), (len(owners), usual), p=shares / shares.sum())
        stray = random.random(rows) < strays * (1 + 2 * shady)
        anyone = random.choice(len(shares), rows, p=shares / shares.sum())
        return np.where(stray, anyone, habits[owner, random.integers(0, usual, rows)])

    chosen = {"owner": owner}
    for role in ("declarant", "operator", "overseas"):
        accomplice = random.choice(np.flatnonzero(firms[role]["risky"]), len(owners))[owner]
        usual = habit(firms[role]["size"].to_numpy(), 2, 0.05)
        chosen[role] = np.where(shady & (random.random(rows) < 0.3), accomplice, usual)
    risky = {role: firms[role]["risky"].to_numpy()[each] for role, each in chosen.items()}
    good = habit(1 / np.arange(4, COMMODITIES + 4), 3, 0.08)
    codes = np.array([f"{code:06}" for code in random.choice(np.arange(30_000, 970_000), COMMODITIES, False)])
    detour = random.random(rows) < 0.03 + 0.15 * risky["overseas"]
    origin = np.where(detour, random.integers(0, len(COUNTRIES), rows), good + random.integers(0, 2, rows))
    understated = random.random(rows) < 0.04 + 0.2 * shady + 0.1 * risky["declarant"]
    mass = np.round(random.lognormal(6.5, 1.1, rows), 1)
    price = random.lognormal(2, 1, COMMODITIES)[good] * random.lognormal(0, 0.2, rows) * (1 - 0.6 * understated)
    risk = sum(EFFECTS[role] * risky[role] for role in risky) + random.normal(0, 0.8, COMMODITIES)[good]
    seized = random.random(rows) < expit(risk + 1.8 * understated + 1.3 * detour - 3.4)
    declarations = pd.DataFrame(
        {
            "Declaration ID": np.arange(rows) + 24_000_001,
            "Date": _days(np.sort(random.integers(0, DAYS, rows))),
            "Office ID": 10 + habit(np.ones(OFFICES), 1, 0.06),
            **{column: firms[role]["Firm ID"].array.take(chosen[role]) for role, column in ID_COLUMNS.items()},
            "HS6 Code": codes[good],
            "Country of Origin": COUNTRIES[origin % len(COUNTRIES)],
            "Net Mass": mass,
            "Item Price": np.round(price * mass, 2),
        }
    )
    declarations["Seller ID"] = declarations["Seller ID"].mask(random.random(rows) < 0.03)
    return declarations, seized


def _register(random: np.random.Generator, firms: pd.DataFrame) -> pd.DataFrame:
    """A row for each firm's registration, and one for each change of its name."""
    risky, age, count = firms["risky"].to_numpy(), firms["age"].to_numpy(), len(firms)
    standing = np.digitize(random.normal(1.1 * risky), [-0.9, 0.7, 1.7])
    first = firms[["Firm ID", "role"]].assign(
        Kind=np.where(random.random(count) < 0.15 + 0.25 * risky, "sole trader", "company"),
        Rating=np.array(["A", "B", "C", "D"])[standing],
        Registered=_days(-age),
        Changed=_days(-age),
    )
    renamed = np.repeat(np.arange(count), random.poisson(0.12 + 0.8 * risky))
    later = first.iloc[renamed].assign(Changed=_days(random.integers(1 - age[renamed], DAYS)))
    register = pd.concat([first, later]).drop_duplicates(["Firm ID", "Changed"], ignore_index=True)
    register.insert(1, "Name", _names(random, register.pop("role")))
    return register


def _penalties(random: np.random.Generator, firms: pd.DataFrame) -> pd.DataFrame:
    fined = firms.loc[firms.index.repeat(random.poisson(0.15 + 1.2 * firms["risky"]))]
    dates, fines = _days(random.integers(-np.minimum(fined["age"], 900), DAYS)), random.lognormal(8, 1, len(fined))
    return fined[["Firm ID"]].assign(Date=dates, Fine=np.round(fines, -1)).reset_index(drop=True)


def _dishonest(random: np.random.Generator, firms: pd.DataFrame) -> pd.DataFrame:
    chance = (0.002 + 0.08 * firms["risky"]) * (firms["role"] != "operator")
    listed = firms.loc[random.random(len(firms)) < chance, ["Firm ID"]].reset_index(drop=True)
    since = random.integers(-100, DAYS, len(listed))
    until = pd.Series(_days(since + 180)).mask(random.random(len(listed)) < 0.7)
    return listed.assign(Listed=_days(since), Until=until, Reason="false declaration")
