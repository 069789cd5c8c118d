"""What the benchmarks of runtimes' profiles share. Their programs are in bench/workloads."""

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from table import format_table

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "bench/workloads"
DELTAC = ROOT / "build/release/deltac"
HIGH_HZ = 4999


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def call_common(*command: str | Path) -> None:
    """A function of scripts/common.sh."""
    output("bash", "-ec", '. "$0"; "$@"', ROOT / "scripts/common.sh", *command)


def conda_prefix(prefix: Path, *packages: str) -> None:
    call_common("conda_prefix", prefix, *packages)


def profile(*command: str | Path, hz: int = 999,
            options: tuple[str, ...] = ()) -> tuple[str, Any]:
    """What the command printed, with any warnings after it, and the profile's summary."""
    done = subprocess.run([DELTAC, "profile", "--json", "-F", str(hz), *options, "--", *command],
                          capture_output=True, text=True, check=True)
    return done.stderr, json.loads(done.stdout)


def whole(summary: Any) -> str:
    return f"{summary['whole'] / summary['samples']:.2%}"


def slowdown(*command: str | Path, hz: int = HIGH_HZ) -> str:
    """For a command that first prints the CPU time of its work, in nanoseconds. The rate must leave
    the program most of its time."""
    rounds = [(int(output(*command)), int(profile(*command, hz=hz)[0].split()[0]))
              for _ in range(7)]
    alone, sampled = min(ns for ns, _ in rounds), min(ns for _, ns in rounds)
    # The samples themselves take part of the time that is sampled.
    share = 1 - alone / sampled
    return (f"{sampled / alone - 1:.1%} slower at {hz} Hz, "
            f"which scales to {share * 99 / hz:.2%} at 99 Hz")


def compare_hottest(ours: Counter[str], theirs: Counter[str], peer: str) -> str:
    """Each counts samples by the innermost function."""
    tens = [[name for name, _ in counts.most_common(10)] for counts in (ours, theirs)]
    return format_table([
        ["function", "deltac", peer],
        *([name, *(f"{counts[name] / counts.total():.1%}" for counts in (ours, theirs))]
          for name in dict.fromkeys(tens[0] + tens[1]))
    ]) + f"\n{len(set(tens[0]) & set(tens[1]))} of the hottest ten are the same"


def main(description: str, set_up: Callable[[], None], parts: dict[str, Callable[[], str]]) -> None:
    """Prints the results of the parts, which run in an empty folder with an empty store."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=parts, action="append", help="run only this part")
    args = parser.parse_args()
    call_common("prepare", "release", "build", "bench")
    set_up()
    with tempfile.TemporaryDirectory(prefix="deltac-bench-") as folder:
        os.chdir(folder)
        os.environ["DELTAC_STORE"] = folder
        for part in args.only or parts:
            print(parts[part](), end="\n\n", flush=True)
