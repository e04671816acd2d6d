"""Measures everypage beside its peers. Exits with 1 if a goal is missed or an output has a gap."""

import argparse
import json
import os
import platform
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path

import report
from measure import Bench, Failed, Result
from postgres import Postgres
from scenarios import SCENARIOS, Results

ROOT = Path(__file__).parent.parent
PAGE, CHART, STORED = ROOT / "docs/benchmarks.md", ROOT / "docs/benchmarks.svg", ROOT / "bench/results.json"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {gib:.0f} GiB, {platform.system()}"


def publish(name: str, results: Results) -> None:
    """Rewrites the page's results, in which the other scenarios keep their stored figures."""
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    stored[name] = {"hardware": hardware(), "results": {label: asdict(result) for label, result in results.items()}}
    STORED.write_text(json.dumps(stored, indent=1) + "\n")
    everything = {
        known: {label: Result(**result) for label, result in stored[known]["results"].items()}
        for known in SCENARIOS
        if known in stored
    }
    machines = "; ".join(sorted({entry["hardware"] for entry in stored.values()}))
    sections = [
        f"## Results\n\nMeasured on {machines}.\n\n![Time, CPU and rows lost, by tool]({CHART.name})\n",
        *(report.tables(*entry) for entry in everything.items()),
    ]
    before, _, rest = PAGE.read_text().partition("## Results")
    PAGE.write_text(before + "\n".join(sections) + "\n## Method" + rest.partition("## Method")[2])
    CHART.write_text(report.chart(everything))


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--binaries", type=Path, default=ROOT / "target/release", help="has everypage and fake-api")
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    trial = parser.add_argument_group("trials, which leave docs/benchmarks.md alone")
    trial.add_argument("--scale", type=float, default=1, help="multiplies the number of records")
    trial.add_argument("--only", metavar="NAME", help="runs the contenders whose label holds this, and checks no goals")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")

    held = True
    with Postgres() as postgres:
        bench = Bench(arguments.binaries.absolute(), arguments.peers, postgres)
        for name in arguments.scenarios or SCENARIOS:
            scenario, results = SCENARIOS[name], {}
            for label, (contender, workload) in scenario.entries.items():
                if (arguments.only or "") not in label:
                    continue
                records = max(round(workload.records * arguments.scale), 1)
                try:
                    result = results[label] = bench.measure(
                        contender, replace(workload, records=records), scenario.effort
                    )
                except Failed as failure:
                    print(f"{name}: {label} failed with {failure}", file=sys.stderr)
                    held = False
                    continue
                print(f"{name}: {label}: {report.summary(result)}", file=sys.stderr)
                losses_expected = workload.churn and not label.startswith("everypage")
                held &= bool(losses_expected or not (result.missing or result.repeated))
            if results.keys() == scenario.entries.keys():
                print(report.tables(name, results), flush=True)
                held &= all(report.met(goal, results) for goal in scenario.goals)
                if arguments.scale == 1 and not arguments.only:
                    publish(name, results)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
