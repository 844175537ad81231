"""Speed and accuracy benchmarks: ``python -m bench --help``."""
