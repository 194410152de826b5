import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from risk_pipeline.cli import main
from risk_pipeline.core.keys import key_hashes
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline import purging
from risk_pipeline_tests.projects import Project, payments

ROWS = payments(3000)
THEIRS = ROWS.loc[ROWS["card"] == 7, "id"]
CUSTOMERS = pd.DataFrame({"card": range(150), "email": [f"user{n}@example.org" for n in range(150)], "age": range(150)})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    join = [{"table": "data/raw/customers.csv", "key": "card", "static": True}]
    project = Project(tmp_path_factory.mktemp("erasure"), ROWS, join=join, ignore=["card", "email"], publish=True)
    return project.write(CUSTOMERS, "customers.csv").run()


@pytest.fixture
def project(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return made.copy(tmp_path)


def erase(project, text):
    (project.folder / "people.csv").write_text(text)
    return CliRunner().invoke(main, ["erase", "pay", "people.csv"], catch_exceptions=False)


def assert_gone(project, store="pay"):
    store = project.store.with_name(store)
    tables = [pd.read_parquet(path) for path in store.rglob("*.parquet") if "models" not in path.parts]
    tables += map(pd.read_feather, store.rglob("*.arrow"))
    tables += map(pd.read_csv, store.glob("queue.csv"))
    tables.append(pd.read_sql(f"select id from {store.name}_scores", f"sqlite:///{store / 'results.sqlite'}"))
    for table in tables:
        assert not ("id" in table and table["id"].isin([*THEIRS, 9]).any())
        assert not ("email" in table and (table["email"] == "user7@example.org").any())
    assert len(tables[-1]) == len(pd.read_parquet(store / "scores")) == len(ROWS) - len(THEIRS)


@pytest.mark.parametrize("people", ["Card\n007\n", "email\nUser7@Example.org \n"])
def test_a_person_leaves_every_file_and_stays_out(project, people):
    shutil.move(project.raw("payments.csv"), project.raw("away.csv"))  # erasing needs no input
    done = erase(project, people)
    assert done.exit_code == 0 and f"{len(THEIRS)} rows were erased" in done.output
    assert_gone(project)
    project.write(pd.concat([ROWS, ROWS.tail(1).assign(id=9, card=7)])).rescore()
    assert_gone(project)
    without = project.write(ROWS[ROWS["card"] != 7]).table("scores")
    project.rescore(project.workspace().months, only_stale=False)
    assert_frame_equal(project.table("scores"), without)


def test_a_store_elsewhere_is_erased_and_the_folders_beside_it_are_left_alone(project):
    project.store = project.store.rename(project.folder / "data" / "pay")
    assert erase(project.set(store="data"), "card\n7\n").exit_code == 0
    assert_gone(project)
    assert sorted(path.name for path in project.raw("").iterdir()) == ["customers.csv", "payments.csv"]


def test_another_projects_store_in_the_same_folder_is_left_alone(project):
    manifest = shutil.copytree(project.store, project.store.with_name("theirs")) / "sources" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"../../.."', '"../../../../their_project"'))
    assert erase(project, "card\n7\n").exit_code == 0
    assert (pd.read_parquet(project.store.with_name("theirs") / "rows")["card"] == 7).any()


def test_inputs_inside_the_store_are_refused_and_kept(project):
    inputs = shutil.copy(project.raw("payments.csv"), project.store)
    done = erase(project.set(table="data/store/pay/payments.csv"), "card\n7\n")
    assert done.exit_code == 1 and "lies in the store" in done.output and len(pd.read_csv(inputs))


def test_no_match_is_an_error_and_lists_nobody(project):
    done = erase(project, "card\n9999\n")
    assert done.exit_code == 1 and "Nobody" in done.output and not (project.folder / "data/erased.json").exists()


def test_the_next_run_finishes_a_killed_erasure(project, monkeypatch):
    def killed(*_):
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(purging, "_filter", killed)
        assert erase(project, "email\nuser7@example.org\n").exit_code == 9
    project.rescore()
    assert_gone(project)


def test_erasure_belongs_to_the_project(project):
    erase(project, "card\n7\n")
    shutil.rmtree(project.store)
    shutil.move(project.folder / "workflows/pay.yaml", project.folder / "workflows/renamed.yaml")
    assert CliRunner().invoke(main, ["run"], catch_exceptions=False).exit_code == 0
    assert_gone(project, "renamed")


def test_the_list_is_of_no_use_without_its_key(project, monkeypatch):
    erase(project, "card\n7\n")
    listed = {
        hash
        for each in json.loads((project.folder / "data/erased.json").read_text())["entries"]
        for hash in each["hashes"]
    }
    assert listed and listed.isdisjoint(key_hashes(pa.table({"card": np.arange(10_000)})).tolist())
    monkeypatch.setenv("RISK_PIPELINE_ERASURE_KEY", "another")
    with pytest.raises(UserError, match="another key"):
        project.rescore()


def test_a_version_that_holds_a_name_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ROWS.assign(
        holder=np.where(ROWS["card"] == 7, "Ada Quill", np.where(ROWS["card"] < 70, "a firm", "a person"))
    )
    done = erase(Project(tmp_path, rows).run(), "card\n7\n")
    assert done.exit_code == 0 and "Version 1 of pay holds a name" in done.output


def test_a_format_1_list_still_keeps_its_people_out(project):
    hashes = key_hashes(pa.table({"card": [7]})).tolist()
    (project.store / "erased.json").write_text(json.dumps({"format": 1, "keys": [[["card"], hashes]]}))
    project.rescore()
    assert_gone(project)
    assert str(hashes[0]) not in (project.store / "erased.json").read_text()
