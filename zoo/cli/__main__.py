"""`python -m zoo.cli`, and the entry point of Bazel's binary."""

import sys

from zoo.cli import main

sys.exit(main())
