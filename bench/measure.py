"""Measure whole processes: CPU time, wall time and peak memory."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Job:
    name: str
    command: Command
    prepare: Callable[[], object] = lambda: None  # runs before each run, and is not timed


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    wall_ms: float
    peak_rss_kib: int


class CommandFailed(Exception):
    pass


def run(command: Command, launcher: Command = ()) -> None:
    """Run command quietly. A failure raises, since its time would mean nothing."""
    done = subprocess.run([*launcher, *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace")
    if done.returncode != 0:
        raise CommandFailed(f"{command[0]} ended with status {done.returncode}\n{done.stderr}")


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_ms(job: Job) -> tuple[float, float]:
    """The CPU time (user + system) and the wall time of one run."""
    job.prepare()
    cpu, wall = children_cpu_s(), time.perf_counter()
    run(job.command)
    return 1000 * (children_cpu_s() - cpu), 1000 * (time.perf_counter() - wall)


def peak_rss_kib(job: Job) -> int:
    """A process inherits its parent's peak across exec, so GNU time, being small, starts it."""
    job.prepare()
    with tempfile.NamedTemporaryFile("r") as report:
        run(job.command, launcher=["/usr/bin/time", "--format=%M", f"--output={report.name}"])
        return int(report.read())


def compare(jobs: Sequence[Job], runs: int) -> dict[str, Cost]:
    """Medians of interleaved runs, by job name. Every round runs the jobs in the order given.

    A first, untimed round measures memory and warms the cache.
    """
    peaks = [peak_rss_kib(job) for job in jobs]
    rounds = [[time_ms(job) for job in jobs] for _ in range(runs)]
    return {
        job.name: Cost(median(cpu for cpu, _ in times), median(wall for _, wall in times), peak)
        for job, peak, times in zip(jobs, peaks, zip(*rounds))
    }
