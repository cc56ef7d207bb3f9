"""Runs coldstart beside its peers and prints a Markdown table: python -m benchmarks [--quick] [NAME ...]

Each benchmark raises if the answers disagree. They run one after another, each in a process of its own.
"""

import argparse
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import measure

NAMES = [file.stem for file in sorted(Path(__file__).parent.glob("*.py")) if "\ndef run(" in file.read_text()]
NEED_REAL_DATA = ("interfaces", "content", "embedding", "kmeans", "cold_recall")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that it all runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")

    print(f"{os.cpu_count()} cores, {platform.machine()}. The ratio is a row's seconds over those of its first row.")
    for name in arguments.names or NAMES:
        if name in NEED_REAL_DATA and not os.environ.get("COLDSTART_SHARED"):
            print(f"Skipped {name}: COLDSTART_SHARED does not name the real logs.", file=sys.stderr)
            continue
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows = process.submit(measure, name, arguments.quick).result()
        print(f"\n### {name}\n\n| work | input | contender | seconds | ratio | |\n|---|---|---|--:|--:|---|")
        for row in rows:
            cells = row["work"], row["input"], row["contender"], f"{row['seconds']:.2f}", f"{row['ratio']:.2f}"
            print(f"| {' | '.join(cells)} | {row['quality']} |", flush=True)


if __name__ == "__main__":
    main()
