import dagster as dg
import pandas as pd
import pytest

from risk_pipeline.assets.project import project_definitions
from risk_pipeline_tests.projects import Project, payments

GRAPH = {
    "input_payments": [],
    "version_in_use": [],
    "sources": ["input_payments"],
    "rows": ["sources"],
    "features": ["rows"],
    "split": ["features"],
    "columns_usable": ["split"],
    "columns_leaks": ["columns_usable"],
    "columns_time_consistency": ["columns_leaks"],
    "model_xgboost": ["columns_time_consistency"],
    "evaluation": ["model_xgboost"],
    "model_document": ["evaluation"],
    "refit": ["evaluation"],
    "retraining_value": ["evaluation"],
    "label_delay_cost": ["evaluation"],
    "scores": ["evaluation", "features", "version_in_use"],
    "back_test": ["scores"],
    "monitoring": ["scores"],
    "monitoring_page": ["monitoring"],
    "review_queue": ["scores"],
}


def months(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def execute(project, job, tags):
    job = project_definitions(project.folder).resolve_job_def(f"pay_{job}")
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return job.execute_in_process(quiet, tags=tags, raise_on_error=False)


def made(result):
    return [(event.asset_key.path[-1], event.partition) for event in result.get_asset_materialization_events()]


def failed_checks(result):
    return [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]


def test_the_graph_is_described_and_partitioned(tmp_path):
    definitions = project_definitions(Project(tmp_path).folder)
    specs = definitions.resolve_all_asset_specs()
    assert {s.key.path[1]: sorted(dep.asset_key.path[1] for dep in s.deps) for s in specs} == GRAPH
    assert all(spec.description for spec in specs)
    apart = {spec.key.path[1] for spec in specs if spec.group_name != "pay"}
    assert apart == {"model_document", "refit", "retraining_value", "label_delay_cost"}
    monthly = {spec.key.path[1]: spec.partitions_def.get_partition_keys() for spec in specs if spec.partitions_def}
    assert set(monthly) == {"rows", "features", "scores", "monitoring"}
    assert all(keys == [f"2024-0{n}" for n in range(1, 7)] for keys in monthly.values())


@pytest.mark.parametrize("months", ["2024-01..", "2024-01..2150-02"])
def test_dagster_knows_every_month(tmp_path, months):
    project = Project(tmp_path, months=months)
    partitions = project_definitions(tmp_path).resolve_job_def("pay_rescore").partitions_def
    assert partitions.get_partition_keys() == project.workspace().months


def test_training_refuses_missing_months(tmp_path):
    result = execute(Project(tmp_path, payments()), "train_and_score", months("2024-03", "2024-04"))
    assert (result.success, failed_checks(result)) == (False, ["no_missing_months"])


def test_a_repeated_id_fails_its_check(tmp_path):
    rows = payments()
    project = Project(tmp_path, pd.concat([rows, rows.head(1).assign(amount=1.0)]))
    result = execute(project, "train_and_score", months("2024-01", "2024-06"))
    assert (failed_checks(result), made(result)) == (["unique_ids"], [("sources", None)])


def test_a_broken_file_hides_no_other_workflow(tmp_path):
    Project(tmp_path)
    (tmp_path / "workflows" / "bad one.yaml").write_text("recipe: fraud\ntabel: x.csv\n")
    specs = {spec.key.to_user_string(): spec for spec in project_definitions(tmp_path).resolve_all_asset_specs()}
    assert "pay/scores" in specs
    assert "Did you mean 'table'?" in specs["bad_one/broken_workflow_file"].description


def test_our_assets_run_downstream_of_a_teams_own(tmp_path):
    project = Project(tmp_path)

    @dg.asset
    def exported():
        project.write(payments())

    ours = project_definitions(tmp_path, upstream={"pay": [exported]})
    job = dg.define_asset_job("both", dg.AssetSelection.assets(["pay", "rows"]).upstream())
    definitions = dg.Definitions.merge(ours, dg.Definitions([exported], jobs=[job]))
    result = definitions.resolve_job_def("both").execute_in_process(partition_key="2024-02")
    assert made(result) == [("exported", None), ("sources", None), ("rows", "2024-02")]


def test_a_dg_project_adds_a_workflow_in_yaml(tmp_path, monkeypatch):
    Project(tmp_path / "risk")
    (tmp_path / "risk" / "workflows" / "other.yaml").write_text("not: ours\n")
    (folder := tmp_path / "team_code" / "defs" / "pay").mkdir(parents=True)
    for package in (folder.parent, folder.parents[1]):
        (package / "__init__.py").touch()
    (folder / "defs.yaml").write_text(
        "type: risk_pipeline.assets.component.RiskWorkflow\n"
        "attributes: {workflow: pay, project: risk, upstream: [raw/payments]}\n"
    )
    (tmp_path / "dg.toml").write_text('directory_type = "project"\n[project]\nroot_module = "team_code"\n')
    monkeypatch.syspath_prepend(tmp_path)
    definitions = dg.load_from_defs_folder(path_within_project=tmp_path)
    graph = definitions.resolve_asset_graph()
    assert {key.path[0] for key in graph.get_all_asset_keys()} == {"pay", "raw"}
    assert dg.AssetKey(["raw", "payments"]) in graph.get(dg.AssetKey(["pay", "sources"])).parent_keys
    assert definitions.resolve_schedule_def("pay_nightly").job_name == "pay_rescore"


@pytest.mark.parametrize(
    ("settings", "days"),
    [({}, None), ({"months": "2024-01..", "freshness": "4d"}, 4), ({"months": "2024-01..", "freshness": False}, None)],
)
def test_scores_of_a_live_feed_have_a_freshness_policy(tmp_path, settings, days):
    Project(tmp_path, **settings)
    graph = project_definitions(tmp_path).resolve_asset_graph()
    policy = graph.get(dg.AssetKey(["pay", "scores"])).freshness_policy_or_from_metadata
    assert (policy and policy.fail_window.to_timedelta().days) == days


def test_every_schedule_starts_switched_off(tmp_path):
    Project(tmp_path, retraining={"schedule": "0 4 * * 1"})
    schedules = project_definitions(tmp_path).get_repository_def().schedule_defs
    assert {(each.name, each.job_name, each.cron_schedule, each.default_status.value) for each in schedules} == {
        ("pay_nightly", "pay_rescore", "0 2 * * *", "STOPPED"),
        ("pay_retraining", "pay_retrain", "0 4 * * 1", "STOPPED"),
    }
