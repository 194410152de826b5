"""Cards against their peers: `python benchmarks/scorecard.py [auc] [ebm] [later] [binning] [card] [large]`.

`binning` (5,000 rows) and `card` run by default; `auc`, `ebm` and `large` (500,000 rows) take minutes, nearly all of
it the peers'. Times are taken after a warm-up, from plain data frames, and are the best of a few runs.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import toad
from optbinning import BinningProcess
from optbinning import Scorecard as PeerCard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from risk_pipeline.scorecard.estimators import Binner, Scorecard

DATA = Path(__file__).parents[2] / "shared" / "data"
RARE = 0.01  # the share of rows under which optbinning pools a category
LOAN_LEAKS = ["id", "issue_d", "total_rec_late_fee", "last_pymnt_amnt", "last_pymnt_amnt.1"]
APPLICATION = [
    "loan_amnt", "funded_amnt", "funded_amnt_inv", "term", "int_rate", "installment", "grade", "sub_grade",
    "emp_length", "home_ownership", "annual_inc", "verification_status", "purpose", "zip_code", "addr_state", "dti",
    "delinq_2yrs", "inq_last_6mths", "mths_since_last_delinq", "mths_since_last_record", "open_acc", "pub_rec",
    "revol_bal", "revol_util", "total_acc", "pub_rec_bankruptcies",
]  # fmt: skip
SETS = {  # file, label, its bad value, columns left out, special values
    "German": ("credit/german.csv", "creditability", "bad", [], []),
    "Taiwan": ("credit/taiwan.csv", "default_payment_next_month", 1, ["ID"], []),
    "HMEQ": ("credit/hmeq.csv", "BAD", 1, [], []),
    "HELOC": ("credit/heloc.csv", "RiskPerformance", "Bad", [], [-7, -8, -9]),
    "Give Me Some Credit": ("credit/give_me_some_credit.csv.zip", "SeriousDlqin2yrs", 1, ["Unnamed: 0"], []),
    "LendingClub 2018": ("lending_club/loans_2018.csv.gz", "loan_status", 1, LOAN_LEAKS, []),
}


def read(name):
    path, label, bad, left_out, specials = SETS[name]
    frame = pd.read_csv(DATA / path).drop(columns=left_out)
    return frame.drop(columns=label), (frame[label] == bad).to_numpy(int), specials


def timed(work, runs=1):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def peer_binning(X, specials=(), rare=None):
    codes = {str(value): [value] for value in specials} or None
    text = list(X.select_dtypes(exclude="number"))
    limits = {
        "max_n_bins": 6,
        "min_bin_size": 0.05,
        "binning_fit_params": {name: {"cat_cutoff": rare} for name in text},
    }
    return BinningProcess(list(X), categorical_variables=text, special_codes=codes, **limits)


def peer_card(X, y, specials=(), rare=None):
    points = {"pdo": 20, "odds": 20, "scorecard_points": 650}
    card = PeerCard(peer_binning(X, specials, rare), LogisticRegression(max_iter=1000), "pdo_odds", points)
    return card.fit(X, y, metric_missing="empirical", metric_special="empirical")


def toad_card(X, y):
    combiner = toad.transform.Combiner()
    combiner.fit(X, y=y, method="dt", n_bins=6, min_samples=0.05, empty_separate=True)  # its fastest supervised
    woe = toad.transform.WOETransformer()
    card = toad.ScoreCard(combiner=combiner, transer=woe, pdo=20, base_odds=20, base_score=650)
    return card.fit(woe.fit_transform(combiner.transform(X), y), y)


def additive_ebm(X, y):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(interactions=0).fit(X.astype(dict.fromkeys(X.select_dtypes("str"), object)), y)


def auc(peer="optbinning"):
    """optbinning runs with categories under 1% pooled, which stops it overfitting them."""
    peers = {
        "optbinning": lambda X, y, specials: peer_card(X, y, specials, RARE),
        "additive EBM": lambda X, y, _: additive_ebm(X, y),
    }
    rivals = {
        "ours": lambda X, y, specials: Scorecard(special_values=specials).fit(X, y),
        "ours, classic": lambda X, y, specials: Scorecard(special_values=specials, joint=False).fit(X, y),
        peer: peers[peer],
    }
    rows = {}
    for name in SETS:
        X, y, specials = read(name)
        found = []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            cards = [fit(X.iloc[train], y[train], specials) for fit in rivals.values()]
            found.append([roc_auc_score(y[test], card.predict_proba(X.iloc[test])[:, 1]) for card in cards])
        rows[name] = np.mean(found, axis=0)
        print(name, rows[name].round(4), flush=True)
    table = pd.DataFrame(rows, list(rivals)).T
    table.loc["mean of the first five"] = table[:5].mean()
    print(f"\n5-fold AUC\n{table.round(4)}")


def later():
    """Loans of 2007 to 2011, tested on the latest fifth, with what was known when each was made."""
    loans = pd.read_csv(DATA / "lending_club/loans_2007_2011.csv.gz", low_memory=False, parse_dates=["issue_d"])
    X, y, time = loans[APPLICATION], loans["loan_status"].str.contains("Charged Off"), loans["issue_d"]
    train = time < time.quantile(0.8)
    print("\nLater loans")
    for name, settings in {"ours": {}, "ours, not shortened": {"shorten": False}}.items():
        card = Scorecard(**settings).fit(X[train], y[train], time=time[train])
        print(f"{name}: AUC {roc_auc_score(y[~train], -card.points(X[~train])):.4f} in {len(card.table())} lines")


def generated(rows, columns=30):
    """Normal, skewed and counted columns, with straight and bent effects of different strengths."""
    random = np.random.default_rng(0)
    normal = random.normal(size=(rows, columns))
    effects = np.where(np.arange(columns) % 5 == 4, np.abs(normal) - 0.8, normal) @ random.normal(0, 0.25, columns)
    y = (random.random(rows) < 1 / (1 + np.exp(2.5 - effects))).astype(int)
    forms = [lambda z: z, lambda z: np.round(3000 * np.exp(z), 2), lambda z: np.floor(4 * np.exp(z / 2))]
    return pd.DataFrame({f"x{at}": forms[at % 3](normal[:, at]) for at in range(columns)}), y


def binning(rows=5000):
    X, y = generated(rows)
    ours = Binner(max_bins=6, min_share=0.05, caution=0)
    ours.fit(X[:500], y[:500])
    peer_binning(X.iloc[:, :1]).fit(X.iloc[:500, :1], y[:500])
    our_time, _ = timed(lambda: ours.fit(X, y), 5)
    peer_time, peer = timed(lambda: peer_binning(X).fit(X, y))
    our_iv, peer_iv = ours.iv_.to_numpy(), peer.summary()["iv"].to_numpy(float)
    print(f"\nBinning {rows:,} × 30, generated, at most 6 bins of 5%")
    print(f"ours {our_time:.3f} s, optbinning {peer_time:.2f} s: {peer_time / our_time:.0f} times as fast")
    print(f"summed IV {our_iv.sum():.4f} against {peer_iv.sum():.4f}", end="; ")
    print(f"lower in {(our_iv < peer_iv - 1e-9).sum()} columns, by at most {(peer_iv - our_iv).clip(0).max():.5f}")


def card():
    X, y, _ = read("Give Me Some Credit")
    million = X.sample(1_000_000, replace=True, random_state=0).reset_index(drop=True)
    rivals = {
        "ours": (lambda X, y: Scorecard().fit(X, y), lambda card: card.points(million)),
        "optbinning": (peer_card, lambda card: card.score(million)),
        "toad": (toad_card, lambda card: card.predict(million)),
    }
    rows = {}
    for name, (fit, score) in rivals.items():
        fit(X[:2000], y[:2000])
        seconds, fitted = timed(lambda fit=fit: fit(X, y), 3)
        rows[name] = seconds, timed(lambda score=score, fitted=fitted: score(fitted), 3)[0]
    table = pd.DataFrame(rows, ["fit, s", "score 1M rows, s"]).T
    table.loc["faster peer / ours"] = table.iloc[1:].min() / table.loc["ours"]
    print(f"\nA card on Give Me Some Credit\n{table.round(3)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"auc": auc, "later": later, "binning": binning, "card": card, "large": lambda: binning(500_000)}
    parts["ebm"] = lambda: auc("additive EBM")
    for part in sys.argv[1:] or ["binning", "card"]:
        parts[part]()
