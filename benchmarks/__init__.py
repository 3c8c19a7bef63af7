"""Speed ratios and accuracy runs. `python -m benchmarks --help` lists the speed rows."""
