"""What is measured, and the goals that everypage is held to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from contenders import airbyte, curl, dlt, everypage, everypage_idle, faucet, python_loop, requests_loop, singer
from measure import Result
from task import Contender, Workload

Results = dict[str, Result]


@dataclass(frozen=True)
class Goal:
    text: str
    figure: Callable[[Results], float]
    at_least: float = 0
    at_most: float = float("inf")


@dataclass(frozen=True)
class Scenario:
    title: str
    entries: dict[str, tuple[Contender, Workload]]
    goals: list[Goal]
    # Multiplies the runs, for a goal that lies within the noise of a few.
    effort: int = 1


def on(workload: Workload, contenders: dict[str, Contender]) -> dict[str, tuple[Contender, Workload]]:
    return {label: (contender, workload) for label, contender in contenders.items()}


def ahead(results: Results, measure: str, *peers: str) -> float:
    """How many times everypage's figure fits into the best of these peers'."""
    return float(min(getattr(results[peer], measure) for peer in peers) / getattr(results["everypage"], measure))


def memory(limit: int) -> Goal:
    def peak(results: Results) -> float:
        return max(result.peak_mib for label, result in results.items() if label.startswith("everypage"))

    return Goal("Peak memory, MiB", peak, at_most=limit)


def slowdown(results: Results) -> float:
    per_record = [result.wall / result.records for result in results.values()]
    return max(per_record[1:]) / per_record[0]


OURS: dict[str, Contender] = {"everypage": everypage}
DEFAULTS: dict[str, Contender] = {
    "faucet": faucet,
    "requests loop": requests_loop,
    "Singer SDK": singer,
    "dlt": dlt,
    "Airbyte CDK": airbyte,
}
TUNED: dict[str, Contender] = {"Singer SDK, tuned": partial(singer, tuned=True), "dlt, tuned": partial(dlt, tuned=True)}
BY_HAND: dict[str, Contender] = {
    "faucet, 8 ranges by hand": partial(faucet, by_hand=True),
    "requests loop, 8 ranges by hand": partial(requests_loop, by_hand=True),
    "dlt, 8 ranges by hand": partial(dlt, tuned=True, by_hand=True),
    "Airbyte CDK, 8 ranges by hand": partial(airbyte, by_hand=True),
}
FLOOR: dict[str, Contender] = {"curl, bytes only": curl}

NEAR = Workload()
DISTANT = Workload(records=20_000, page_size=100, delay_ms=50)


def typed(title: str, workload: Workload, goal: Goal) -> Scenario:
    entries = on(workload, OURS | {"dlt": dlt, "dlt, tuned": TUNED["dlt, tuned"]})
    entries["everypage, 10 times the records"] = (everypage, replace(workload, records=workload.records * 10))
    return Scenario(title, entries, [goal, memory(200)])


def variant(title: str, workload: Workload) -> Scenario:
    return Scenario(title, on(workload, OURS | {"faucet": faucet, "requests loop": requests_loop} | FLOOR), [])


SCENARIOS = {
    "cpu": Scenario(
        "200,000 records to JSONL, no latency",
        on(NEAR, OURS | DEFAULTS | TUNED | FLOOR),
        [
            Goal("Times less CPU than faucet", lambda r: ahead(r, "cpu", "faucet"), at_least=6),
            Goal("Times less CPU than tuned dlt", lambda r: ahead(r, "cpu", "dlt, tuned"), at_least=20),
            memory(64),
        ],
    ),
    "python": Scenario(
        "200,000 records as dicts in a Python loop",
        on(NEAR, {name: partial(python_loop, module=name) for name in ("everypage", "requests")}),
        [Goal("Times less CPU than a requests loop", lambda r: ahead(r, "cpu", "requests"), at_least=2)],
        effort=5,
    ),
    "latency": Scenario(
        "200 pages at 50 ms each",
        on(DISTANT, OURS)
        | {"everypage, by keyset": (everypage, replace(DISTANT, style="keyset"))}
        | on(DISTANT, DEFAULTS | BY_HAND),
        [
            Goal("Times faster than any peer at its defaults", lambda r: ahead(r, "wall", *DEFAULTS), at_least=9),
            Goal("Times faster than any peer with ranges by hand", lambda r: ahead(r, "wall", *BY_HAND), at_least=1),
        ],
    ),
    "churn": Scenario(
        "10,000 rows, with 3 deleted and 3 inserted before each request",
        on(Workload(records=10_000, page_size=100, churn=3), OURS | DEFAULTS),
        [Goal("Stable rows lost", lambda r: r["everypage"].missing, at_most=0)],
    ),
    "one-page": Scenario(
        "One page of 50 records",
        on(Workload(records=50, page_size=100), OURS | DEFAULTS | FLOOR),
        [Goal("Wall time, ms", lambda r: r["everypage"].wall * 1000, at_most=30)],
    ),
    "scale": Scenario(
        "Up to 20 million records to JSONL",
        {
            "everypage, 200,000": (everypage, NEAR),
            "everypage, 2 million": (everypage, Workload(records=2_000_000)),
            "everypage, 20 million": (everypage, Workload(records=20_000_000)),
        },
        [Goal("Time per record, against the smallest run", slowdown, at_most=2), memory(160)],
    ),
    "parquet": typed(
        "200,000 records to Parquet",
        Workload(output="parquet"),
        Goal("Times less CPU than dlt's best", lambda r: ahead(r, "cpu", "dlt", "dlt, tuned"), at_least=3),
    ),
    "delta": typed(
        "200,000 records to Delta Lake",
        Workload(output="delta"),
        Goal("Times less CPU than dlt at its defaults", lambda r: ahead(r, "cpu", "dlt"), at_least=10),
    ),
    "postgres": typed(
        "200,000 records to Postgres",
        Workload(output="postgres"),
        Goal("Times faster than dlt at its defaults", lambda r: ahead(r, "wall", "dlt"), at_least=5),
    ),
    "idle": Scenario(
        "An incremental run with nothing new, after 2 million records",
        {"everypage": (everypage_idle, Workload(records=2_000_000, style="keyset"))},
        [
            Goal("Requests", lambda r: r["everypage"].requests or 0, at_most=5),
            Goal("Wall time, ms", lambda r: r["everypage"].wall * 1000, at_most=100),
        ],
    ),
    "tiny": variant("500,000 records of 60 bytes", Workload(records=500_000, shape="tiny")),
    "large": variant("2,000 records of 50 kB", Workload(records=2000, page_size=100, shape="large")),
    "nested": variant("50,000 records, nested 40 levels deep", Workload(records=50_000, shape="nested")),
    "gzip": variant("200,000 records in gzip replies", Workload(gzip=True)),
    "tls": variant("200,000 records over TLS", Workload(tls=True)),
}
