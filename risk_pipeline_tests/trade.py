"""A small generated supply-chain project, read from CSV files."""

from pathlib import Path

import pandas as pd
import yaml
from fastapi.testclient import TestClient

from risk_pipeline.samples.declarations import generate
from risk_pipeline.server.access import Access
from risk_pipeline.server.app import create_app
from risk_pipeline_tests.projects import Project

COLUMNS = {"declarant": "Declarant ID", "owner": "Importer ID", "operator": "Courier ID", "overseas": "Seller ID"}
DETAILS = ["Office ID", "Country of Origin", "Net Mass", "Item Price"]
MARKUP = '=cmd|"<script>document.title=1</script>" & Söhne, Ltd'  # the name of the largest owner
END = pd.Timestamp("2025-01-01")


def tables():
    """Four months of declarations, and firm tables that change before and during them."""
    made = generate(7000)
    rows, last = made["declarations"], END - pd.Timedelta(days=1)
    rows["Date"] = last - ((last - rows["Date"]) / 3).dt.floor("D")
    made["register"].loc[made["register"]["Firm ID"] == largest_owner(made), "Name"] = MARKUP
    return made


def largest_owner(made):
    return made["declarations"]["Importer ID"].mode()[0]


def trade(folder, made, example="supply_chain", **changes):
    settings = yaml.safe_load((Path(__file__).parents[1] / "workflows" / f"{example}.yaml").read_text())
    for source in settings["supply_chain"].values():
        if "table" in source:
            source["table"] = f"data/raw/{source['table']['part']}.csv"
    settings |= {"table": "data/raw/declarations*.csv", "months": "2024-09..2025-01"}
    project = Project(folder)
    project.settings = {}
    for name, table in made.items():
        project.write(table, f"{name}.csv")
    return project.set(**settings).set(models={"challenger": False}).set(**changes)


def scores(project):
    return pd.read_parquet(project.store / "scores").set_index("Declaration ID").sort_index()


def ranking(project, kind):
    return pd.read_parquet(project.store / "rankings" / f"{kind}.parquet")


def app(project, access=None):
    return create_app(project.workspace(), access or Access())


def client(project, access=None):
    return TestClient(app(project, access), base_url="http://localhost")


def asked(row):
    """A declaration's full details, as the API takes them."""
    row = row.where(row.notna(), None).to_dict()
    fields = {"operator": "operator", "owners": "owner", "declarants": "declarant", "overseas": "overseas"}
    return {field: row[COLUMNS[role]] for field, role in fields.items()} | {
        "commodity": row["HS6 Code"],
        "date": row["Date"].isoformat(),
        "details": {name: row[name] for name in DETAILS},
    }
