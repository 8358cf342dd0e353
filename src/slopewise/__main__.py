"""Start the command line, as `slopewise` or `python -m slopewise`."""

import gc


def main() -> None:
    gc.disable()  # Importing makes no garbage worth looking for.
    from slopewise import cli

    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
