"""The process around the command line. Most checks are so short that its start and end matter."""

import gc


def run() -> None:
    # Modules, and a large checkpoint's description, are many objects that all stay in use.
    gc.set_threshold(5_000_000)
    from ckptcheck.cli import main

    try:
        main(prog_name="ckptcheck")
    finally:
        # Python would otherwise look for garbage, several times, as it exits.
        gc.freeze()


if __name__ == "__main__":
    run()
