"""Follows docs/extending.md, with the plug-in in a folder outside the checkout."""

import os
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.errors import UserError
from risk_pipeline.models import sklearn
from risk_pipeline.models.sklearn_settings import Sklearn
from risk_pipeline_tests.projects import Project, payments

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / "extending.md").read_text(), re.M | re.S)
FILES = {named[1]: text for _, text in BLOCKS if (named := re.match(r"# (\S+)\n", text))}
EXAMPLES = {next(iter(keys["models"])): keys for keys in (yaml.safe_load(t) for kind, t in BLOCKS if kind == "yaml")}
BY_NAME = {
    "estimator": "sklearn.compose.ColumnTransformer",
    "settings": {
        "transformers": [
            [
                "text",
                {"estimator": "sklearn.preprocessing.OneHotEncoder", "settings": {"handle_unknown": "ignore"}},
                ["渠道"],
            ],
            ["numbers", {"estimator": "sklearn.impute.SimpleImputer"}, ["signal"]],
        ]
    },
}
CLASSIFIERS = {
    "lightgbm.LGBMClassifier": {"n_estimators": 20},
    "catboost.CatBoostClassifier": {"iterations": 20},
    "xgboost.XGBClassifier": {"n_estimators": 10, "max_depth": 3},
    "sklearn.ensemble.RandomForestClassifier": {"n_estimators": 10, "min_samples_leaf": 20},
    "sklearn.svm.LinearSVC": {},
    "sklearn.neighbors.KNeighborsClassifier": {"n_neighbors": 40},
    "sklearn.pipeline.Pipeline": {
        "steps": [["columns", BY_NAME], ["last", {"estimator": "sklearn.linear_model.LogisticRegression"}]]
    },
}


def sample(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"signal": rng.normal(size=800), "a [noise]": rng.normal(size=800)})
    X["渠道"] = rng.choice(["web", "shop", None], 800)
    y = rng.random(800) < expit(2 * X["signal"] + (X["渠道"] == "web") - 1)
    return Sample.of(X.assign(signal=X["signal"].mask(rng.random(800) < 0.05)), y, rng.choice([1, 3], 800))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_learns_explains_and_is_saved_the_same_twice(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    settings, fresh = Sklearn(estimator=name, settings=CLASSIFIERS[name]), sample(1)
    fitted = sklearn.fit(sample(), settings)
    assert dumps(fitted) == dumps(sklearn.fit(sample(), settings))
    model = loads(dumps(fitted)).model
    probability = model.probability(fresh.X)
    assert roc_auc_score(fresh.y, probability) > 0.78
    assert [model.probability(fresh.X.iloc[[row], ::-1])[0] for row in range(5)] == probability[:5].tolist()
    assert max(model.importances(), key=model.importances().get) == "signal"
    assert pd.Series(model.contributions(fresh.X[:100])[:, 0]).corr(fresh.X["signal"], "spearman") > 0.7
    assert bool(fitted.blocks) == ("Neighbors" in name), "only it takes no weights"
    assert not list(tmp_path.iterdir()) and capfd.readouterr().out == ""


def test_lightgbm_gives_what_it_gives_on_its_own():
    rows = sample().keep(["signal"])
    values = rows.X.to_numpy(np.float32)
    peer = LGBMClassifier(n_estimators=9, verbose=-1).fit(values, rows.y, rows.weight / rows.weight.mean())
    model = sklearn.fit(rows, Sklearn(estimator="lightgbm.LGBMClassifier", settings={"n_estimators": 9})).model
    np.testing.assert_allclose(model.probability(rows.X), expit(peer.booster_.predict(values, raw_score=True)), 1e-6)
    with pytest.raises(UserError, match="no longer scores as it did"):
        replace(model, reference_probability=0.999).probability(rows.X)


FAULTY = """
import datetime
from sklearn.linear_model import LogisticRegression

class Relative(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X - X.mean(axis=0))

class Dated(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.clock_ = datetime.timezone
        return super().fit(X, y)
"""


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lightbgm.LGBMClassifier", {}, "needs the module 'lightbgm'"),
        ("lightgbm.Classifier", {}, "has no attribute 'Classifier'"),
        ("sklearn.svm.LinearSVC", {"c": 1}, "unexpected keyword argument 'c'"),
        ("sklearn.svm.LinearSVC", {"C": -1}, "cannot learn from these rows"),
        ("sklearn.linear_model.Ridge", {}, "it is no classifier"),
        ("faulty.Relative", {}, "another probability alone"),
        ("faulty.Dated", {}, "holds a datetime.timezone"),
    ],
)
def test_mistakes_are_named(name, settings, message, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    with pytest.raises(UserError, match=message):
        sklearn.fit(sample(), Sklearn(estimator=name, settings=settings).with_code(tmp_path))


def test_the_guides_classifiers_are_calibrated_and_a_version_keeps_its_own_code(tmp_path):
    (tmp_path / "my_models.py").write_text(FILES["my_models.py"])
    models = {name: EXAMPLES[name]["models"][name] for name in ("lightgbm", "pipeline", "forest")}
    project = Project(tmp_path, rows := payments(3000), models=models, model="forest").run()
    first = project.table("scores")
    assert loads(project.bundle()).calibration and first.loc[first["flagged"], "reason_1"].notna().all()
    (tmp_path / "my_models.py").write_text(FILES["my_models.py"].replace("0.01, 0.99", "0.1, 0.9"))
    assert project.score(rows)["probability"].tolist() == first["probability"].tolist()
    assert loads(project.run().bundle(2)).model.project_code != loads(project.bundle()).model.project_code


DAGSTER = """
from risk_pipeline.definitions import defs
months = {"dagster/asset_partition_range_start": "2024-01", "dagster/asset_partition_range_end": "2024-06"}
assert defs.resolve_job_def("pay_train_and_score").execute_in_process(tags=months).success
"""
SCORER = """
import pandas as pd
from risk_pipeline.api import Scorer
Scorer("pay").score(pd.read_csv("data/raw/payments.csv")).to_parquet("scored.parquet")
"""


def test_a_plug_in_works_in_dagster_the_command_and_the_scorer(tmp_path):
    site = tmp_path / "acme"
    for folder in ("acme", "acme-1.0.dist-info"):
        (site / folder).mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (site / "acme" / "__init__.py").write_text("def doubled(rows):\n    return 2 * rows['signal'] + 20\n")
    groups = tomllib.loads(FILES["acme/pyproject.toml"])["project"]["entry-points"]
    (site / "acme-1.0.dist-info" / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (site / "acme-1.0.dist-info" / "entry_points.txt").write_text(
        "".join(f"[{group}]\n{name} = {value}\n" for group, own in groups.items() for name, value in own.items())
    )
    project = Project(tmp_path / "project", payments(2000), **EXAMPLES["one_rule"])
    project.set(derive={"doubled": {"python": "acme:doubled", "inputs": ["signal"]}})
    project.set(models={"one_rule": {"column": "doubled"}})

    def python(*arguments, code=0):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(site)])}
        done = subprocess.run([sys.executable, *arguments], cwd=project.folder, env=environment, capture_output=True)
        assert done.returncode == code, done.stderr.decode()
        return (done.stdout + done.stderr).decode()

    python("-c", DAGSTER)
    python("-c", SCORER)
    stored = project.table("scores")["probability"]
    assert pd.read_parquet(project.folder / "scored.parquet")["probability"].tolist() == stored.tolist()
    assert stored.nunique() == 2
    kept = pd.read_json(project.store / "metrics.json", typ="series")["column_sets"]["never_negative"]
    assert "signal" not in kept and "doubled" in kept

    rule = site / "acme" / "one_rule.py"
    rule.write_text(rule.read_text().replace("values.median()", "values.quantile(0.55)"))
    assert "ersion 2" in python("-m", "risk_pipeline", "run")
    rule.write_text("import missing_library")
    assert "cannot be loaded from acme.one_rule" in python("-m", "risk_pipeline", "run", code=1)
