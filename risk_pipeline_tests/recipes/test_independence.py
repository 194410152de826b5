"""A recipe is its folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from risk_pipeline.workflow.registry import PACKAGE, recipes
from risk_pipeline_tests.projects import Project, payments

LOAD_EVERYTHING = """
import importlib, pathlib, risk_pipeline
from risk_pipeline.workflow.load import parse
from risk_pipeline.workflow.registry import recipes
from risk_pipeline.workflow.json_schema import schema_text
for path in pathlib.Path("risk_pipeline").rglob("[a-z]*.py"):
    importlib.import_module(".".join(path.with_suffix("").parts))
for name in recipes():
    parse(pathlib.Path(EXAMPLES, name + ".yaml").read_bytes())
print(*recipes(), len(schema_text()))
"""


def without(folder, removed):
    shutil.copytree(PACKAGE, folder / "risk_pipeline")
    for recipe in removed:
        shutil.rmtree(folder / "risk_pipeline" / "recipes" / recipe)

    def call(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return call


@pytest.mark.parametrize("removed", [recipes()[::2], recipes()[1::2]], ids=" ".join)
def test_the_other_recipes_load_when_some_are_deleted(tmp_path, removed):
    examples = Path(__file__).parents[2] / "workflows"
    left = without(tmp_path, removed)("-c", f"EXAMPLES = {str(examples)!r}\n{LOAD_EVERYTHING}").split()[:-1]
    assert sorted([*left, *removed]) == recipes()


def test_one_recipe_runs_alone(tmp_path):
    call, project = without(tmp_path, set(recipes()) - {"fraud"}), Project(tmp_path, payments(1500))
    call("-m", "risk_pipeline", "run")
    assert len(project.table("scores")) == 1500
