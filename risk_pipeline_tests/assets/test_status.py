"""What Dagster shows of each asset and month, by its own reckoning, against what the store holds."""

import re
import uuid
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pandas as pd
import pytest
import sqlalchemy as sa
import yaml
from click.testing import CliRunner
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from risk_pipeline import api
from risk_pipeline.assets import history
from risk_pipeline.assets.home import NO_TELEMETRY
from risk_pipeline.assets.project import project_definitions
from risk_pipeline.cli import main
from risk_pipeline.scoring import versions
from risk_pipeline_tests.assets import truth
from risk_pipeline_tests.assets.truth import MONTHS, by_month, correct, files, in_store, rewritten
from risk_pipeline_tests.projects import Project

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Dagster:
    """A deployment whose definitions stay as they were loaded, until `reload`."""

    def __init__(self, project, instance, *own, upstream=None):
        self.project, self.instance, self.own, self.upstream, self.cursors = project, instance, own, upstream, {}
        self.reload()

    def reload(self):
        ours = project_definitions(self.project.folder, self.upstream)
        self.definitions = dg.Definitions.merge(ours, *self.own)
        self.repository = self.definitions.get_repository_def()
        return self

    def run(self, job="pay_rescore", months=(), assets=(), **options):
        ends = zip(("start", "end"), months, strict=False)
        before = files(self.project)
        result = self.repository.get_job("__ASSET_JOB" if assets else job).execute_in_process(
            QUIET | {"resources": {"risk_pipeline_pay": {"config": options}}},
            self.instance,
            raise_on_error=False,
            tags={f"dagster/asset_partition_range_{end}": month for end, month in ends},
            asset_selection=[dg.AssetKey(["pay", name]) for name in assets] or None,
        )
        events = result.get_asset_materialization_events()
        self.made = [event.asset_key.path[-1] for event in events if not event.partition]
        self.recorded = sorted((event.asset_key.path[-1], event.partition) for event in events if event.partition)
        self.rewritten = sorted(rewritten(self.project, before))
        self.error = "".join(event.step_failure_data.error.to_string() for event in result.get_step_failure_events())
        self.failed = [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]
        return result

    def tick(self):
        """The reason for which the night was skipped, or else whether its run succeeded."""
        context = dg.build_schedule_context(repository_def=self.repository)
        context._instance = context._instance_ref = self.instance  # it is in memory, and so has no reference
        tick = self.repository.get_schedule_def("pay_nightly").evaluate_tick(context)
        return tick.skip_message or self.run().success

    def sense(self, name):
        context = dg.build_sensor_context(self.instance, self.cursors.get(name), repository_def=self.repository)
        context._instance_ref = self.instance
        tick = self.repository.get_sensor_def(f"pay_{name}").evaluate_tick(context)
        self.cursors[name] = tick.cursor
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        return tick

    def shown(self):
        graph, found = self.repository.asset_graph, {}
        resolver = CachingStaleStatusResolver(self.instance, graph, LoadingContextForTest(self.instance))
        for node in (graph.get(key) for key in graph.materializable_asset_keys):
            months = node.partitions_def.get_partition_keys() if node.partitions_def else [None]
            colours = self.instance.get_status_by_partition(node.key, months, node.partitions_def) if months[0] else {}
            for month in months:
                is_red = colours.get(month) and colours[month].value == "FAILED"
                status = "FAILED" if is_red else resolver.get_status(node.key, month).value
                if status != "MISSING":
                    found[node.key.path[-1], month] = status, resolver.get_current_data_version(node.key, month).value
        return found

    def stale(self):
        return {name if not month else (name, month) for (name, month), (s, _) in self.shown().items() if s != "FRESH"}

    def months_are_true(self):
        assert {key: state for key, state in self.shown().items() if key[1]} == in_store(self.project)
        return True

    def check(self, asset, name):
        key = dg.AssetCheckKey(dg.AssetKey(["pay", asset]), name)
        return self.instance.event_log_storage.get_asset_check_execution_history(key, 1)[0].status.value


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return truth.monthly_files(tmp_path_factory.mktemp("trained")).run()


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def ui(trained, instance, tmp_path):
    ui = Dagster(trained.copy(tmp_path), instance)
    assert ui.run("pay_train_and_score").success, ui.error
    return ui


def test_one_click_trains_once_and_a_night_records_what_it_makes(tmp_path, instance):
    project = truth.monthly_files(tmp_path)
    project.write(by_month()["2024-06"][:500], "payments_2024-06.csv")
    ui = Dagster(project, instance)
    assert ui.tick() == "There is no model yet."
    result = ui.run("pay_train_and_score", ["2024-01", "2024-06"])
    assert result.success and not ui.failed and ui.made.count("model_xgboost") == 1
    assert ui.recorded == ui.rewritten and len(ui.recorded) == 24 and ui.months_are_true() and not ui.stale()
    pages = {
        each.asset_key.path[-1]: each.materialization.metadata for each in result.get_asset_materialization_events()
    }
    assert all("summary" in page and page["path"].value.startswith(str(project.store)) for page in pages.values())
    for table, unexplained in {"scores": ["id"], "monitoring": []}.items():
        columns = pages[table]["dagster/column_schema"].value.columns
        assert len(columns) > 5 and [column.name for column in columns if not column.description] == unexplained
    assert "data:image/" in pages["evaluation"]["details"].value
    assert ui.tick() == "No input has changed."

    project.write(by_month()["2024-06"], "payments_2024-06.csv")
    assert ui.tick() is True and ui.recorded == ui.rewritten == [(name, "2024-06") for name in sorted(truth.MONTHLY)]
    assert set(ui.made) == {"sources", "back_test", "review_queue", "monitoring_page"}
    assert not ui.stale() and ui.tick() == "No input has changed."


def test_a_backfill_makes_the_months_that_it_reaches(ui):
    queue = (ui.project.store / "queue.csv").read_text()
    correct(ui.project, "2024-02"), correct(ui.project, "2024-03")
    ui.sense("status")
    assert ui.stale() == {"sources"}
    assert ui.run(months=["2024-02", "2024-03"]).success and ui.recorded == ui.rewritten and ui.months_are_true()
    assert [month for name, month in ui.recorded if name == "scores"] == ["2024-02", "2024-03", "2024-04"]
    assert [month for name, month in ui.recorded if name == "rows"] == ["2024-02", "2024-03"]
    assert ui.stale() == {"split"}  # its rows have been corrected
    assert (ui.project.store / "queue.csv").read_text() == queue


@pytest.mark.parametrize(("asset", "months"), [("sources", []), ("rows", ["2024-01", "2024-01"])])
def test_one_asset_alone_leaves_nothing_stale_in_silence(ui, asset, months):
    correct(ui.project, "2024-05")
    assert ui.run(assets=[asset], months=months).success and ui.recorded == ui.rewritten
    assert ui.stale() == {("scores", "2024-05"), ("scores", "2024-06")}
    assert {
        key for key, (state, _) in in_store(ui.project).items() if state == "STALE" and key[0] != "monitoring"
    } == ui.stale()
    assert ui.run(assets=["scores"], months=["2024-05", "2024-05"]).success and ui.months_are_true()
    assert ui.stale() >= {"back_test", "review_queue", ("monitoring", "2024-06")}
    assert ui.tick() is True and not ui.stale()


def test_an_edit_marks_what_it_affects_and_nothing_else(ui):
    assert ui.run(assets=["label_delay_cost"]).success
    assert ui.run("pay_train_and_score").success and not ui.recorded and not ui.stale()
    ui.project.set(models={"xgboost": {"depth": 2}}, schedule="0 5 * * *")
    assert ui.reload().stale() == {"model_xgboost", "evaluation", "label_delay_cost"}
    ui.project.set(label={"known_after": "5d"})
    stale = ui.reload().stale()
    assert {each for each in stale if isinstance(each, tuple)} == {(n, m) for n in ("rows", "features") for m in MONTHS}
    assert ui.months_are_true() and "split" in stale and not stale & {"back_test", "review_queue", "monitoring_page"}
    assert ui.tick() is True and ui.months_are_true()  # the version in use keeps its own definitions
    assert ui.run("pay_train_and_score").success and ui.months_are_true() and ui.stale() == {"label_delay_cost"}


def test_a_bad_night_colours_no_month_and_the_next_tick_clears_it(ui):
    may = ui.project.raw("payments_2024-05.csv")
    kept = may.rename(may.with_name("kept"))
    ui.project.write(by_month()["2024-05"][:500], may.name)
    assert ui.tick() is False and ui.failed == ["inputs_look_whole"] and ui.months_are_true()
    assert all(words in ui.error for words in ("payments_2024-05.csv", "of 2024-05", "`accept: true`"))
    assert not ui.run(months=["2024-01", "2024-06"]).success and len(ui.stale()) == 24  # Dagster's own doing
    kept.replace(may)
    assert ui.tick() is True and not ui.rewritten and not ui.stale()
    assert ui.check("sources", "inputs_look_whole") == "SUCCEEDED" and ui.tick() == "No input has changed."


def test_a_change_is_accepted_by_config_and_any_job_has_the_guards(ui):
    ui.own = [dg.Definitions(jobs=[dg.define_asset_job("ours", dg.AssetSelection.assets(["pay", "rows"]).upstream())])]
    late = by_month()["2024-06"].assign(id=lambda rows: rows["id"] + 9000, at=pd.Timestamp("2024-09-01 10:30"))
    ui.project.write(late, "payments_late.csv")
    assert not ui.reload().run("ours", accept=True).success and "outside `months`" in ui.error  # not yet seen
    name = ui.error.partition("[")[2][:6]
    assert not ui.run("ours", accept_changes=["other"]).success
    assert ui.run("ours", accept_changes=[name]).success
    ui.project.raw("payments_late.csv").unlink()
    assert not ui.run().success and ui.run(accept=True).success


def test_the_guides_own_job_takes_the_guides_config(ui, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "dagster.md").read_text().replace("payments", "pay")
    code, config = (re.search(f"```\\w+\n({start}.*?)```", page, re.S)[1] for start in ("import", "resources:"))
    monkeypatch.chdir(ui.project.folder)
    exec(code, made := {})
    job = made["defs"].resolve_job_def("export_and_score")
    ui.project.write(by_month()["2024-06"][5:], "payments_2024-06.csv")
    assert not job.execute_in_process(QUIET, ui.instance, raise_on_error=False).success
    assert job.execute_in_process(QUIET | yaml.safe_load(config), ui.instance).success
    assert len(ui.project.table("scores")) == 5995


def test_ticks_follow_a_pin_and_a_policy_without_a_reload(ui):
    assert ui.run("pay_retrain").success and ui.months_are_true() and not ui.stale()
    assert set(ui.project.table("scores")["model_version"]) == {3}  # tested as 2, and refitted
    ui.project.set(model_version=1)
    ui.sense("status")
    assert ui.stale() == {("scores", month) for month in MONTHS}
    assert ui.tick() is True and set(ui.project.table("scores")["model_version"]) == {1}
    assert ui.months_are_true() and not ui.stale()
    ui.project.set(publish=True)
    assert ui.tick() is True and (ui.project.store / "results.sqlite").exists() and ui.tick() == "No input has changed."
    ui.reload().project.set(publish=None)
    [request] = ui.repository.get_schedule_def("pay_nightly").evaluate_tick(dg.build_schedule_context()).run_requests
    assert {key.path[-1] for key in request.asset_selection} & {"scores", "published"} == {"scores"}
    ui.reload().project.set(decisions={"decline": {"probability": 0.2}})
    assert ui.run(decide_again=True).success and "decline" in set(ui.project.table("scores")["decision"])


def test_a_held_back_version_fails_its_check_until_it_is_accepted(ui):
    ui.project.set(ignore=["card", "signal", "channel"], entities={"card": ["amount"]})
    assert ui.reload().run("pay_train_and_score").success and ui.failed == ["not_worse"] and ui.months_are_true()
    assert not ui.sense("status").asset_events
    with ui.project.running() as run:
        versions.amend(run.workspace, versions.versions(run.workspace)[-1], accepted=True)
    ui.sense("status")
    assert ui.check("evaluation", "not_worse") == "SUCCEEDED" and ui.stale() == {("scores", m) for m in MONTHS}
    assert ui.tick() is True and ui.months_are_true()


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_typo_keeps_the_jobs_and_fails_with_file_and_line(ui, reloaded):
    ui.project.set(entites={})
    line = f"workflows/pay.yaml, line {len(ui.project.folder.joinpath('workflows/pay.yaml').read_text().splitlines())}"
    assert (ui.reload() if reloaded else ui).tick() is False and line in ui.error and "Did you mean" in ui.error
    with pytest.raises(Exception, match=line):
        ui.sense("status")
    ui.project.set(entites=None)
    assert ui.tick() is True and not ui.stale()


def test_a_typo_alerts_the_webhook_that_the_file_last_named(ui, monkeypatch):
    sent = []
    monkeypatch.setattr("risk_pipeline.pipeline.webhook._send", lambda alert, _: sent.append(alert.message))
    ui.project.set(monitoring={"webhook": "HOOK"})
    assert ui.reload().tick() is True and not sent
    ui.project.set(entites={})
    assert [bool(ui.sense("on_change").run_requests) for _ in range(3)] == [False, True, False]
    monkeypatch.chdir(ui.project.folder)
    assert not ui.run().success and CliRunner().invoke(main, ["rescore", "pay"]).exit_code == 1
    assert len(sent) == 2 and all("pay.yaml, line" in message for message in sent)
    ui.project.set(entites=None)
    assert [bool(ui.sense("on_change").run_requests) for _ in range(2)] == [False, True]  # to clear the red


def test_a_file_that_never_loaded_has_its_jobs_too(tmp_path, instance):
    ui = Dagster(Project(tmp_path, entites={}), instance)
    assert ui.tick() is False and "workflows/pay.yaml, line" in ui.error


def test_a_new_history_is_filled_in_from_the_store(trained, instance, tmp_path):
    ui = Dagster(trained.copy(tmp_path), instance)
    assert ui.tick() is True and not ui.rewritten and ui.months_are_true()


def test_the_sensor_rescores_once_a_change_is_complete(ui):
    @dg.asset
    def exported():
        correct(ui.project, "2024-06")

    def launches():
        return [bool(ui.sense("on_change").run_requests) for _ in range(3)]

    ui.own, ui.upstream = [dg.Definitions([exported])], {"pay": [exported]}
    assert ui.reload().tick() == "No input has changed." and launches() == [False] * 3
    dg.materialize([exported], instance=ui.instance, run_config=QUIET)
    assert "sources" in ui.stale() and launches() == [False, True, False]
    assert ui.run().success and ("scores", "2024-06") in ui.recorded and not ui.stale()
    ui.project.raw("payments_2024-05.csv").unlink()
    assert launches() == [False, True, False] and not ui.run().success and launches() == [False] * 3


def test_an_input_can_be_observed_by_hand(ui):
    assert ui.run(assets=["input_payments"]).success and not ui.stale()
    correct(ui.project, "2024-06")
    assert ui.run(assets=["input_payments"]).success and ui.stale() == {"sources"}


def test_a_tick_reads_no_input(ui, monkeypatch):
    correct(ui.project, "2024-06")
    monkeypatch.setattr("risk_pipeline.inputs.pieces.read_local", pytest.fail)
    monkeypatch.setattr(ui, "run", lambda: SimpleNamespace(success="launched"))
    assert ui.tick() == "launched"


def test_a_dead_feed_fails_its_check_as_time_passes(tmp_path, instance):
    ui = Dagster(truth.monthly_files(tmp_path, months="2024-01..", freshness="36500d"), instance)
    assert ui.run(assets=["sources"]).success and ui.check("sources", "inputs_are_fresh") == "SUCCEEDED"
    ui.project.set(freshness="4d")
    ui.sense("status")
    assert ui.check("sources", "inputs_are_fresh") == "FAILED" and not ui.sense("status").asset_events


def test_the_history_can_be_in_postgresql(trained, tmp_path, postgresql_url, monkeypatch):
    """In a schema of its own, since Dagster's tables have fixed names."""
    server, name = sa.create_engine(postgresql_url, isolation_level="AUTOCOMMIT"), f"history_{uuid.uuid4().hex[:8]}"
    with server.connect() as connection:
        connection.execute(sa.text(f"CREATE SCHEMA {name}"))
    url = server.url.set(drivername="postgresql+psycopg2", query={"options": f"-csearch_path={name}"})
    monkeypatch.setenv("HISTORY_URL", url.render_as_string(hide_password=False))
    (tmp_path / "dagster.yaml").write_text(NO_TELEMETRY + "storage: {postgres: {postgres_url: {env: HISTORY_URL}}}")
    project = trained.copy(tmp_path).write(by_month()["2024-06"][5:], "payments_2024-06.csv")
    with history.open_instance(tmp_path) as instance:
        ui = Dagster(project, instance)
        assert ui.tick() is False
        api.rescore("pay", tmp_path, accept=True)
        assert ui.months_are_true() and ui.tick() == "No input has changed."
        assert history.forget(tmp_path, ["pay"], []) == 1
        assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [("pay_rescore", True)]
    assert not list(tmp_path.rglob("*.db"))
    with server.connect() as connection:
        connection.execute(sa.text(f"DROP SCHEMA {name} CASCADE"))
