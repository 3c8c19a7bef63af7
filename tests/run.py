"""The entry point of Bazel's tests: pytest, on the files that the target names."""

import os
import sys

import pytest

if __name__ == "__main__":
    scratch = os.environ["TEST_TMPDIR"]
    os.environ.update(NUMBA_CACHE_DIR=f"{scratch}/numba", MPLCONFIGDIR=f"{scratch}/matplotlib")
    report = f"--junitxml={os.environ['XML_OUTPUT_FILE']}"
    sys.exit(pytest.main([report, "-p", "no:cacheprovider", *sys.argv[1:]]))
