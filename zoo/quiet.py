"""Importing TensorFlow without its start-up messages."""

import importlib
import os
import sys
from pathlib import Path

DEBUG = "ZOO_DEBUG"


def import_tensorflow() -> None:
    """Some of the messages obey no log level, so standard error is closed off for the import."""
    if "tensorflow" in sys.modules or os.environ.get(DEBUG):
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow")
    finally:
        os.dup2(kept, 2)
        os.close(kept)
