"""The command as a process of its own, which may therefore tune the interpreter."""

import gc
import os


def main() -> None:
    # OpenMP's idle threads spin for long by default, which on a busy machine slows XGBoost tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    from risk_pipeline.cli import main as commands

    try:
        commands(obj="own process")
    finally:
        gc.freeze()  # and so the exit need not look through them


if __name__ == "__main__":
    main()
