"""The shipped sweeps: `--config=NAME` runs NAME.py."""
