"""Runs one contender on one workload, and checks what it wrote."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow

import check
from contenders import STDOUT
from fake_api import fetch, serve
from postgres import Postgres
from task import Contender, Launch, Task, Workload

MOST_RUNS = 5
# A contender is run again only while its runs, with their set-up and checks, have taken less than this.
SECONDS_FOR_REPEATS = 4.0


class Failed(Exception):
    """A contender did not finish."""


@dataclass(frozen=True)
class Result:
    records: int
    wall: float
    cpu: float
    peak_mib: float
    # Not counted behind TLS.
    requests: int | None
    missing: int
    repeated: int
    runs: int = 1


@dataclass(frozen=True)
class Bench:
    binaries: Path
    peers: Path
    postgres: Postgres

    def measure(self, contender: Contender, workload: Workload, effort: int) -> Result:
        """Median times, and the worst memory and losses, over as many runs as there is time for."""
        deadline = time.monotonic() + SECONDS_FOR_REPEATS * effort
        runs = [self._run(contender, workload)]
        while len(runs) < MOST_RUNS * effort and time.monotonic() < deadline:
            runs.append(self._run(contender, workload))
        return Result(
            records=workload.records,
            wall=statistics.median(run.wall for run in runs),
            cpu=statistics.median(run.cpu for run in runs),
            peak_mib=max(run.peak_mib for run in runs),
            requests=None if workload.tls else max(run.requests or 0 for run in runs),
            missing=max(run.missing for run in runs),
            repeated=max(run.repeated for run in runs),
            runs=len(runs),
        )

    def _run(self, contender: Contender, workload: Workload) -> Result:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="everypage-bench-")))
            flags = asdict(workload) | {"tls": folder if workload.tls else None, "output": None}
            origin = stack.enter_context(serve(self.binaries, **flags))
            database = self.postgres.empty_database() if workload.output == "postgres" else None
            task = Task(workload, f"{origin}/items", folder, self.binaries, self.peers, database)
            launch = contender(task)

            def requests() -> int:
                return 0 if workload.tls else int(fetch(f"{origin}/stats")["requests"])

            if launch.primed:
                _execute(launch, task)
            before = requests()
            wall, cpu, peak_mib = _execute(launch, task)
            expected = fetch(f"{origin}/stable") if workload.churn else workload.records
            tally = check.tally(_ids(launch, task), expected)
            return Result(workload.records, wall, cpu, peak_mib, requests() - before, tally.missing, tally.repeated)


def _execute(launch: Launch, task: Task) -> tuple[float, float, float]:
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if task.workload.tls else ()
    return timed(launch.command, task.folder, launch.env | dict.fromkeys(names, str(task.folder / "certificate.pem")))


def timed(command: list[str], folder: Path, variables: dict[str, str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB."""
    env = os.environ | variables
    # A child's peak memory starts from its parent's, so the small GNU time is the parent and not this process.
    command = ["/usr/bin/time", "--format=%M", "--output=peak.txt", *command]
    with open(folder / STDOUT, "wb") as out, open(folder / "stderr.txt", "wb") as err:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise Failed(f"exit {child.returncode}: {(folder / 'stderr.txt').read_text(errors='replace')[-2000:]}")
    return wall, usage.ru_utime + usage.ru_stime, int((folder / "peak.txt").read_text()) / 1024


def _ids(launch: Launch, task: Task) -> pyarrow.Table:
    path = str(task.folder / launch.result)
    match task.workload.output:
        case "jsonl":
            return check.file_ids(path, launch.id_in_line)
        case "parquet":
            return check.parquet_ids(path)
        case "delta":
            return check.delta_ids(path)
        case "postgres":
            return check.postgres_ids(str(task.database), launch.result)
