"""One module per job: its batches, metrics, signatures and results."""
