import os
import subprocess
import sys

SCRIPT = """
from risk_pipeline.core.compiled import compiled

def triangle(n):
    total = 0
    for each in range(n):
        total += each
    return total

print(compiled(triangle)(5))
"""


def test_a_loop_compiles_where_no_folder_can_hold_a_cache(tmp_path):
    (tmp_path / "loop.py").write_text(SCRIPT)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file where the folder would be stops even root
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    done = subprocess.run([sys.executable, tmp_path / "loop.py"], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("10\n", "")
