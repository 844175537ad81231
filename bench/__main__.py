"""Runs the benchmarks in bench/speed or bench/accuracy, and prints Markdown tables."""

import argparse
import importlib
import pkgutil
from pathlib import Path

import mmdkit as mk

from .harness import cpu_name


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suite", nargs="?", default="speed", choices=["speed", "accuracy"])
    parser.add_argument("names", nargs="*", help="benchmarks to run; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes and few repeats")
    options = parser.parse_args()

    folder = Path(__file__).parent / options.suite
    available = [m.name for m in pkgutil.iter_modules([str(folder)]) if m.name[0] != "_"]
    if unknown := set(options.names) - set(available):
        parser.error(f"unknown benchmarks {sorted(unknown)}; choose from {available}")

    print(f"CPU: {cpu_name()}")
    mk.show_config()
    for name in options.names or available:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"bench.{options.suite}.{name}").run(quick=options.quick)


if __name__ == "__main__":
    main()
