"""Run the tests with the oldest, or the newest, dependencies that pyproject.toml allows.

    python scripts/try_versions.py oldest [--python 3.11] [--keep FOLDER] [PYTEST ARGUMENTS]
    python scripts/try_versions.py newest [--python 3.13] [--keep FOLDER] [PYTEST ARGUMENTS]

Each makes an environment of its own with uv, so it takes some minutes. Run both before a release, and whenever the
code starts to use something new in a library. `oldest` also fails where a bound is absent or cannot be installed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHONS = {"oldest": "3.11", "newest": "3.13"}
NOT_FOR_USERS = ("dev", "benchmarks")


def oldest_pins(requirements: list[str]) -> list[str]:
    pins = []
    for requirement in requirements:
        if not (bound := re.match(r"([\w.-]+)[^>]*>=([\w.]+)", requirement)):
            raise SystemExit(f"pyproject.toml gives no lower bound for {requirement}.")
        pins.append(f"{bound[1]}=={bound[2]}")
    return pins


def install(end: str, python: str, folder: Path) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = {name: each for name, each in project["optional-dependencies"].items() if name not in NOT_FOR_USERS}
    requirements = [*project["dependencies"], *(each for extra in extras.values() for each in extra)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pins.txt").write_text("\n".join(oldest_pins(requirements) if end == "oldest" else []))
    uv, environment = [sys.executable, "-m", "uv", "--quiet"], folder / "venv"
    subprocess.run([*uv, "venv", "--allow-existing", "--python", python, environment], check=True)
    options = ["--python", environment, "--upgrade", "--constraint", folder / "pins.txt"]
    subprocess.run([*uv, "pip", "install", *options, "--editable", f"{ROOT}[{','.join([*extras, 'dev'])}]"], check=True)
    return environment / "bin"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("end", choices=PYTHONS)
    parser.add_argument("--python", help="a version, or the path of an interpreter")
    parser.add_argument("--keep", type=Path, help="a folder for the environment, which a later call reuses")
    asked, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        programs = install(asked.end, asked.python or PYTHONS[asked.end], (asked.keep or Path(scratch)).absolute())
        # What the newest libraries warn of in our code is what their next release will refuse.
        kinds = ("DeprecationWarning", "FutureWarning") if asked.end == "newest" else ()
        strict = ["-o", "filterwarnings=" + "\n".join(f"error::{kind}:risk_pipeline" for kind in kinds)]
        variables = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "OMP_WAIT_POLICY": "passive"}
        sys.exit(subprocess.run([programs / "pytest", *strict, *for_pytest], cwd=ROOT, env=variables).returncode)
