"""The `zoo` command: a thin layer over `zoo.api`."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from zoo.cli.arguments import parse
from zoo.cli.console import Console
from zoo.quiet import DEBUG


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. The status is 0, or 1 if anything failed, or 2 for wrong usage."""
    arguments = parse(sys.argv[1:] if argv is None else argv)
    console = Console(sys.stdout, getattr(arguments, "json", False))
    try:
        with _quiet_libraries(), redirect_stdout(sys.stderr if console.json else sys.stdout):
            from zoo.cli.commands import COMMANDS

            COMMANDS[arguments.command](arguments, console)
    except KeyboardInterrupt:
        resume = "; the same command resumes" if arguments.command == "train" else ""
        print(f"zoo: interrupted{resume}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `zoo predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        console.fail(error)
    return int(console.failed)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Sends our own log to standard error, and keeps everyone else's out of it."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("zoo: %(message)s"))
    log = logging.getLogger("zoo")
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            if not os.environ.get(DEBUG):
                os.environ.setdefault("GRPC_VERBOSITY", "NONE")
                warnings.simplefilter("ignore")
                for library in ("tensorflow", "matplotlib", "trimesh", "huggingface_hub"):
                    logging.getLogger(library).setLevel(logging.ERROR)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]
