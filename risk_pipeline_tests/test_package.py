import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]


def test_the_wheel_starts_a_project_whose_examples_all_run(tmp_path):
    def call(*arguments, **options):
        done = subprocess.run([*map(str, arguments)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    site, project = tmp_path / "site", tmp_path / "project"
    call(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    call(sys.executable, "-m", "zipfile", "--extract", *tmp_path.glob("*.whl"), site)
    project.mkdir()
    # -S leaves out the link to this checkout, so only the wheel's files can be found.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    for command in ("init", "run"):
        call(
            sys.executable,
            "-S",
            "-m",
            "risk_pipeline",
            command,
            cwd=project,
            env=os.environ | {"PYTHONPATH": paths},
        )
    examples = {path.stem for path in (ROOT / "workflows").glob("*.yaml")}
    assert {path.name for path in (project / "data" / "store").iterdir()} == examples
    for name in examples:
        scores = pd.read_parquet(project / "data" / "store" / name / "scores")
        assert len(scores) == len(pd.read_parquet(project / "data" / "store" / name / "features"))
        assert scores["probability"].between(0, 1).all() and scores["probability"].nunique() > 20
