"""Starts the everypage command and talks to it. The protocol is described in the command's `bridge` module."""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from typing import IO, Any, Literal, NamedTuple

import msgspec

from everypage._outcome import Failed, Incomplete, JobError, Report, Unavailable

Job = os.PathLike[str] | str | Mapping[str, Any]

_HEAD = struct.Struct("<cQ")
_FAULTS = {"job": JobError, "failed": Failed, "unavailable": Unavailable, "incomplete": Incomplete}
_LEVELS = {"ERROR": 40, "WARN": 30, "INFO": 20, "DEBUG": 10}
_SOCKET_BYTES = 1 << 20
# A heap in huge pages spares the engine most of its page faults. glibc reads this only as a process starts.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608"}
# A run that is asked to stop commits first. Killing it after this long is as safe as a crash.
_SECONDS_TO_STOP = 10


class Frame(NamedTuple):
    """Data, which is the first `size` bytes of `room` until the next frame is asked for."""

    kind: bytes
    room: bytearray
    size: int


class Engine:
    """One run, in a process of its own."""

    def __init__(
        self,
        wanted: Literal["report", "records", "arrow"],
        job: Job,
        *,
        keys: Mapping[str, Any] | None = None,
        streams: Iterable[str] = (),
        force: bool = False,
    ) -> None:
        source = {"keys": msgspec.Raw(_encode(job))} if isinstance(job, Mapping) else {"file": job}
        # As in a flag, a number that is too long for 64 bits travels as text.
        overrides = json.loads(_encode(keys), parse_int=lambda text: int(text) if len(text) < 19 else text)
        self._call = _encode(
            {"wanted": wanted, "job": source, "keys": overrides, "streams": [*streams], "force": force}
        )
        self.report: Report | None = None

    def frames(self) -> Generator[Frame, None, None]:
        """Runs the job. Closing this stops the run."""
        ours, theirs = socket.socketpair()
        with ours:
            ours.settimeout(None)
            with theirs:
                theirs.settimeout(None)
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
                process, messages = _start(theirs)
            try:
                with suppress(ConnectionError, EOFError):
                    ours.sendall(self._call + b"\n")
                    ending = yield from _converse(ours)
                    self.report = ending["report"]
                    if ending["fault"]:
                        raise _FAULTS[ending["fault"]](ending["message"], self.report)
                    return
            finally:
                ours.close()
                _stop(process)
                messages.join(1)
        raise Failed(f"the engine ended unexpectedly, with status {process.returncode}")


def one_stream(function: str, url: str, keys: Mapping[str, Any], unfit: Iterable[str]) -> Job:
    """The job for a function that returns the records."""
    for key in unfit:
        if keys.get(key):
            raise JobError(f"everypage.{function}() takes no `{key}`; use everypage.run()")
    return {"url": url, **keys}


def _encode(value: object) -> bytes:
    def plain(other: object) -> object:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if isinstance(other, Mapping):
            return dict(other)
        if isinstance(other, range):
            return list(other)
        raise TypeError(f"a job cannot hold a value of type {type(other).__name__}")

    text = msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode(value).decode()
    # A job is read as YAML, which takes these characters only as escapes.
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _command() -> str:
    if chosen := os.environ.get("EVERYPAGE"):
        return chosen
    packages = os.path.dirname(os.path.dirname(__file__))
    # `pip install --target` puts commands beside the packages; every other install uses PREFIX/lib/pythonX/packages.
    for prefix in (packages, os.path.join(packages, "../../..")):
        if os.path.isfile(command := os.path.normpath(os.path.join(prefix, "bin/everypage"))):
            return command
    raise Failed("the everypage command is not installed with this module; set EVERYPAGE to its path")


def _start(connection: socket.socket) -> tuple["subprocess.Popen[bytes]", threading.Thread]:
    verbosity = ["--verbose"] if _is_heard("DEBUG") else []
    # In its own session it gets no Ctrl-C from the terminal, so a paused iterator outlives one at the prompt.
    process = subprocess.Popen(
        [_command(), "bridge", "--log-format=json", *verbosity],
        stdin=connection.fileno(),
        stderr=subprocess.PIPE,
        env={**_HUGE_PAGES, **os.environ},
        bufsize=0,
        start_new_session=True,
    )
    messages = threading.Thread(target=_relay, args=[process.stderr], name="everypage messages", daemon=True)
    messages.start()
    return process, messages


def _stop(process: "subprocess.Popen[bytes]") -> None:
    try:
        # Hanging up is not enough if a forked process shares the socket.
        process.terminate()
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        _log("WARN", f"the run did not stop in {_SECONDS_TO_STOP} seconds, and is killed")
    finally:
        process.kill()
        process.wait()


def _relay(messages: IO[bytes]) -> None:
    with messages:
        for line in messages:
            # Only a panic writes anything but JSON.
            event = json.loads(line) if line.startswith(b'{"') else {"level": "ERROR", "message": line.decode().strip()}
            stream = f"{event['stream']}: " if "stream" in event else ""
            _log(event["level"] if event["level"] in _LEVELS else "DEBUG", stream + event.get("message", ""))


def _is_heard(level: str) -> bool:
    # `logging` is slow to import, and a program that has not imported it hears only warnings.
    if "logging" not in sys.modules and _LEVELS[level] < _LEVELS["WARN"]:
        return False
    import logging

    return logging.getLogger("everypage").isEnabledFor(_LEVELS[level])


def _log(level: str, message: str) -> None:
    if _is_heard(level):
        sys.modules["logging"].getLogger("everypage").log(_LEVELS[level], "%s", message)


def _converse(connection: socket.socket) -> Generator[Frame, None, Any]:
    """Yields the data, and returns the ending."""
    room = bytearray(_HEAD.size)
    while True:
        kind, size = _HEAD.unpack(_fill(connection, memoryview(room)[: _HEAD.size]))
        if size > len(room):
            room = bytearray(size + size // 4)
        content = _fill(connection, memoryview(room)[:size])
        if kind == b"E":
            return msgspec.json.decode(content)
        if kind == b"?":
            connection.sendall(b"!")
        else:
            yield Frame(kind, room, size)


def _fill(connection: socket.socket, whole: memoryview) -> memoryview:
    rest = whole
    while rest:
        count = connection.recv_into(rest, 0, socket.MSG_WAITALL)
        if not count:
            raise EOFError
        rest = rest[count:]
    return whole
