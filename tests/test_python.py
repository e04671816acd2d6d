"""The Python module, against a list that each test scripts."""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import duckdb
import polars
import pyarrow
import pytest

import everypage
from harness import BINARY, free_port

PAGE = 10


class Api(ThreadingHTTPServer):
    """Serves `rows`, each of which is JSON text, by offset."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.rows = [json.dumps({"id": number}) for number in range(95)]
        self.overstated, self.status, self.stalls_from = 0, 200, None
        self.stalled, self.released = threading.Event(), threading.Event()
        self.bodies: list[bytes] = []
        self.url = f"http://127.0.0.1:{self.server_port}/items?offset={{{{offset}}}}"

    def handle_error(self, *_: object) -> None:
        """A stopped run hangs up."""


class Handler(BaseHTTPRequestHandler):
    server: Api

    def do_GET(self) -> None:
        api, offset = self.server, int(dict(parse_qsl(urlsplit(self.path).query))["offset"])
        api.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        if api.stalls_from is not None and offset >= api.stalls_from:
            api.stalled.set()
            api.released.wait()
        body = f'{{"items":[{",".join(api.rows[offset : offset + PAGE])}],"total":{len(api.rows) + api.overstated}}}'
        self.send_response(api.status)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture
def api(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[Api]:
    monkeypatch.setenv("EVERYPAGE", str(BINARY))
    monkeypatch.chdir(tmp_path)
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


def engines(parent: int = os.getpid()) -> list[int]:
    listing = subprocess.run(["ps", "-o", "pid=,args=", "--ppid", str(parent)], capture_output=True, text=True)
    return [int(line.split()[0]) for line in listing.stdout.splitlines() if " bridge " in line]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_records_come_in_order_and_end_with_a_report(api: Api) -> None:
    records = everypage.records(api.url)
    assert (next(records), records.report) == ({"id": 0}, None)
    assert list(records) == [{"id": number} for number in range(1, 95)]
    report = records.report["streams"]["items"]
    assert (report["verdict"], report["records"]) == ("complete", 95)
    assert everypage.StreamReport.__required_keys__ <= report.keys() <= everypage.StreamReport.__annotations__.keys()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("9007199254740993", 9007199254740993),
        ("-123456789012345678901234567890", -123456789012345678901234567890),
        ("19.90", 19.9),
        ("0.0", 0.0),
        ("0.30000000000000004", 0.30000000000000004),
        ("0.10000000000000001", 0.1),
        ("1.500000000000000000000", 1.5),
        ("1.2345678901234568E-05", 1.2345678901234568e-05),
        ("12345678901234.567", Decimal("12345678901234.567")),
        ("0.123456789012345678901234567890123", Decimal("0.123456789012345678901234567890123")),
        ("1e400", Decimal("1e400")),
        ("1e-400", Decimal("1e-400")),
        (r'"cut \ud83d"', "cut \ud83d"),
        ('"a\u2028b\\n"', "a\u2028b\n"),
    ],
)
def test_values_stay_exact(api: Api, text: str, value: object) -> None:
    api.rows = [f'{{"id":1,"value":{text}}}']
    [record] = everypage.records(api.url)
    assert (record["value"], type(record["value"])) == (value, type(value))


def test_a_closed_iterator_gives_no_more(api: Api) -> None:
    with everypage.records(api.url) as records:
        next(records)
    assert list(records) == []


def test_long_pages_come_whole(api: Api) -> None:
    rows = [{"id": number, "text": "é" * 997 * (number % 9), "share": number / 7} for number in range(40)]
    api.rows = [json.dumps(row) for row in rows]
    assert list(everypage.records(api.url)) == rows


def test_the_caller_may_choose_one_type_for_fractions(api: Api) -> None:
    api.rows = ['{"id":1,"value":0.10}', '{"id":2,"value":0.1234567890123456789}']
    values = lambda kind: [repr(row["value"]) for row in everypage.records(api.url, parse_float=kind)]  # noqa: E731
    assert values(Decimal) == ["Decimal('0.10')", "Decimal('0.1234567890123456789')"]
    assert values(float) == ["0.1", "0.12345678901234568"]


def test_keys_reach_the_server_unchanged(api: Api) -> None:
    body = {"big": 10**30 + 1, "price": Decimal("0.1234567890123456789"), "text": "no: #é😀\x7f\x85\u2028\n", "n": "1"}
    list(everypage.records(api.url, body=body))
    assert json.loads(api.bodies[0], parse_float=Decimal) == body


def test_an_incomplete_list_raises_after_its_records(api: Api) -> None:
    api.overstated, seen = 7, []
    with pytest.raises(everypage.Incomplete, match="102") as raised:
        seen.extend(everypage.records(api.url))
    assert len(seen) == 95
    assert pickle.loads(pickle.dumps(raised.value)).report["streams"]["items"]["expected"] == 102
    with pytest.raises(everypage.Incomplete):
        everypage.arrow(api.url)
    with pytest.raises(everypage.Incomplete):
        everypage.run(api.url, output="items.jsonl")
    assert not Path("items.jsonl").exists()


def test_each_failure_has_its_type(api: Api) -> None:
    with pytest.raises(everypage.JobError, match="^(?!line).*page_size"):
        next(everypage.records(api.url, pagesize=5))
    with pytest.raises(everypage.JobError, match="takes no `output`"):
        everypage.records(api.url, output="items.jsonl")
    with pytest.raises(everypage.JobError, match="takes no `state`"):
        everypage.arrow(api.url, state="state")
    with pytest.raises(everypage.JobError, match="absent.yaml"):
        everypage.run("absent.yaml")
    with pytest.raises(everypage.Unavailable):
        everypage.arrow(f"http://127.0.0.1:{free_port()}/items?offset={{{{offset}}}}", retries=0)
    api.status = 403
    with pytest.raises(everypage.Failed, match="403") as raised:
        next(everypage.records(api.url + "&api_key=hunter2hunter2"))
    assert "hunter2" not in f"{raised.value} {raised.value.report}"


def test_a_killed_engine_is_a_failure_and_not_the_end(api: Api) -> None:
    api.stalls_from, records = 30, everypage.records(api.url)
    next(records)
    os.kill(*engines(), signal.SIGKILL)
    with pytest.raises(everypage.Failed, match="status -9"):
        list(records)


def test_run_takes_a_file_or_a_mapping(api: Api) -> None:
    job = {"output": "{{stream}}.jsonl", "streams": {"a": {"url": api.url}, "b": {"url": api.url}}}
    Path("job.yaml").write_text(json.dumps(job))
    assert [*everypage.run(Path("job.yaml"), "b")["streams"]] == ["b"]
    assert [*everypage.run(job)["streams"]] == ["a", "b"]
    with pytest.raises(everypage.JobError, match="force"):
        everypage.run(job, "a", limit=3)
    assert everypage.run(job, "a", limit=3, force=True)["streams"]["a"]["records"] == 3
    assert [len(Path(name).read_text().splitlines()) for name in ("a.jsonl", "b.jsonl")] == [3, 95]


def test_requests_are_logged_on_demand(api: Api, caplog: pytest.LogCaptureFixture) -> None:
    with caplog.at_level(logging.DEBUG, "everypage"):
        list(everypage.records(api.url))
    assert "offset=0" in caplog.text


def test_a_paused_loop_holds_the_fetch_back(api: Api) -> None:
    padding = "x" * 100_000
    api.rows = [f'{{"id":{number},"text":"{padding}"}}' for number in range(3000)]
    with everypage.records(api.url) as records:
        next(records)
        asked = -1
        while asked < len(api.bodies):
            asked = len(api.bodies)
            time.sleep(0.5)
        assert asked < 3000 / PAGE / 2


def test_leaving_a_loop_stops_the_run(api: Api) -> None:
    api.stalls_from = 30
    for _ in everypage.records(api.url):
        assert engines()
        break
    assert not engines()


def test_the_checkpoint_never_passes_unread_records(api: Api) -> None:
    with everypage.records(api.url, state="state") as records:
        first = [next(records)["id"] for _ in range(15)]
        time.sleep(1.5)
    rest = [record["id"] for record in everypage.records(api.url, state="state")]
    assert {*first, *rest} == set(range(95))


@pytest.mark.parametrize("call", ["list(records(url))", "arrow(url)", "run(url, output='items.jsonl')"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_run_ends_with_its_caller(api: Api, call: str, how: signal.Signals) -> None:
    api.stalls_from = 30
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{handler}; from everypage import *; url = {api.url!r}; {call}"
    env = os.environ | {"PYTHONPATH": str(Path(everypage.__file__).parent.parent)}
    with subprocess.Popen([sys.executable, "-c", script], env=env, stderr=subprocess.PIPE, text=True) as python:
        assert api.stalled.wait(60)
        [engine] = engines(python.pid)
        python.send_signal(how)
        assert ("KeyboardInterrupt" in python.communicate(timeout=60)[1]) == (how == signal.SIGINT)
    wait_until(lambda: b"bridge" not in subprocess.run(["ps", "-o", "args=", str(engine)], capture_output=True).stdout)
    api.released.set()
    everypage.run(api.url, output="items.jsonl")
    assert sorted(json.loads(line)["id"] for line in Path("items.jsonl").read_text().splitlines()) == [*range(95)]


def test_arrow_keeps_late_fields_and_changed_types(api: Api) -> None:
    rows = [{"id": number, "code": number, "price": 1, "owner": {"name": "a"}} for number in range(94)]
    rows.append({"id": 94, "code": "X", "price": 0.25, "owner": {"name": "b", "age": 3}, "late": 2**62 + 1})
    api.rows = [json.dumps(row) for row in rows]
    items = everypage.arrow(api.url)
    table = pyarrow.Table.from_batches(items)
    assert table.schema == items.schema and table == pyarrow.table(items)
    assert table.to_pylist()[-2:] == [
        {"id": 93, "code": "93", "price": 1, "owner": {"name": "a", "age": None}, "late": None},
        rows[-1],
    ]
    assert items.to_pandas()["late"][94] == polars.DataFrame(items)["late"][94] == 2**62 + 1
    for _ in range(2):
        assert duckdb.sql("SELECT count(*), sum(price), max(late) FROM items").fetchall() == [(95, 94.25, 2**62 + 1)]


def test_arrow_takes_pinned_types_and_an_empty_list(api: Api) -> None:
    api.rows = []
    items = everypage.arrow(api.url, columns={"zip": "text"})
    assert (items.table.num_rows, items.schema.field("zip").type) == (0, pyarrow.string())


def test_arrow_warns_of_a_value_that_it_cannot_hold(api: Api) -> None:
    api.rows = [r'{"id":1,"text":"\ud83d"}']
    with pytest.warns(UserWarning, match="FFFD"):
        assert everypage.arrow(api.url).table["text"].to_pylist() == ["\ufffd"]
