"""Starts the `pvmap` command, also as `python -m pvmap` for launchers such as torchrun."""

from pvmap.common.threads import use_one_blas_thread


def main() -> None:
    use_one_blas_thread()
    from pvmap import cli

    cli.main()


if __name__ == "__main__":
    main()
