"""The process around the command line. Most checks are so short that its start and end matter."""

import gc


def run() -> None:
    # Modules, and a large checkpoint's description, are many objects that all stay in use.
    gc.set_threshold(5_000_000)
    try:
        from ckptcheck.cli import main

        main(prog_name="ckptcheck")
    except KeyboardInterrupt:
        # Before a command is there to say so.
        raise SystemExit(130) from None
    finally:
        # Python would otherwise look for garbage, several times, as it exits.
        gc.freeze()


if __name__ == "__main__":
    run()
