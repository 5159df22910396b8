"""Starts the `pvmap` command, also as `python -m pvmap` for launchers such as torchrun."""

import gc

from pvmap.common.process import tune_process


def main() -> None:
    tune_process()
    from pvmap import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # or Python would go through all objects several times as it exits


if __name__ == "__main__":
    main()
