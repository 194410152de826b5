import dagster as dg
import pandas as pd
import pytest

from risk_pipeline.assets.project import project_definitions
from risk_pipeline_tests.projects import Project, payments

GRAPH = {
    "sources": [],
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
    "scores": ["evaluation", "features"],
    "back_test": ["scores"],
    "monitoring": ["scores"],
    "monitoring_page": ["monitoring"],
    "review_queue": ["scores"],
}


def months(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def execute(project, job, tags, assets=None):
    chosen = assets and [dg.AssetKey(["pay", name]) for name in assets]
    job = project_definitions(project.folder).resolve_job_def(f"pay_{job}")
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return job.execute_in_process(quiet, tags=dict(job.run_tags) | tags, raise_on_error=False, asset_selection=chosen)


def made(result):
    return [(event.asset_key.path[-1], event.partition) for event in result.get_asset_materialization_events()]


def failed_checks(result):
    return [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]


def tick(project):
    schedule = project_definitions(project.folder).resolve_schedule_def("pay_nightly")
    return schedule.evaluate_tick(dg.build_schedule_context())


def test_the_graph_is_described_and_partitioned(tmp_path):
    definitions = project_definitions(Project(tmp_path).folder)
    specs = definitions.resolve_all_asset_specs()
    assert {s.key.path[1]: sorted(dep.asset_key.path[1] for dep in s.deps) for s in specs} == GRAPH
    assert all(spec.description and spec.group_name == "pay" for spec in specs)
    monthly = {spec.key.path[1]: spec.partitions_def.get_partition_keys() for spec in specs if spec.partitions_def}
    assert set(monthly) == {"rows", "features", "scores", "monitoring"}
    assert all(keys == [f"2024-0{n}" for n in range(1, 7)] for keys in monthly.values())


@pytest.mark.parametrize("months", ["2024-01..", "2024-01..2150-02"])
def test_dagster_knows_every_month(tmp_path, months):
    project = Project(tmp_path, months=months)
    partitions = project_definitions(tmp_path).resolve_job_def("pay_rescore").partitions_def
    assert partitions.get_partition_keys() == project.workspace().months


def test_one_click_trains_once_and_the_schedule_never_trains(tmp_path):
    rows = payments()
    project = Project(tmp_path, rows.query("at < '2024-06-20'"))
    assert tick(project).skip_message == "There is no model yet."
    result = execute(project, "train_and_score", months("2024-01", "2024-06"))
    assert result.success and not failed_checks(result)
    assert [name for name, _ in made(result)].count("model_xgboost") == 1
    assert len([month for name, month in made(result) if name == "scores"]) == 6
    shown = {
        event.asset_key.path[-1]: event.materialization.metadata for event in result.get_asset_materialization_events()
    }
    assert shown["scores"]["dagster/partition_row_count"].value > 0
    assert "probability" in [column.name for column in shown["scores"]["dagster/column_schema"].value.columns]
    assert "data:image/" in shown["evaluation"]["details"].value
    assert tick(project).skip_message == "No input has changed."

    [request] = tick(project.write(rows)).run_requests
    assert months("2024-06", "2024-06").items() <= request.tags.items()
    night = execute(project, "rescore", request.tags)
    assert night.success and ("scores", "2024-06") in made(night)
    assert not any(name.startswith(("model", "columns", "evaluation")) for name, _ in made(night))
    assert len(project.table("scores")) == len(rows)

    [request] = tick(project.write(rows[:100])).run_requests
    night = execute(project, "rescore", request.tags)
    assert (night.success, failed_checks(night), made(night)) == (False, ["inputs_look_whole"], [])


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
