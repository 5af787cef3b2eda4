"""Puts a server under load for a fixed time, and checks every reply."""

import random
import re
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from databases import postgres_program, server_pid
from processes import cpu_seconds
from servers import HttpServer, StdioServer, message
from shop import FIRST, LAST_KEY, Work

CONNECTIONS = 16
OFFSET = re.compile(r"<(\d+)>")


@dataclass(frozen=True)
class Run:
    calls: int
    rate: float
    p99_ms: float
    server_us: float
    """Processor time for each call."""
    database_us: float


def median(runs: Sequence[Run]) -> Run:
    columns = zip(*((run.rate, run.p99_ms, run.server_us, run.database_us) for run in runs), strict=True)
    return Run(sum(run.calls for run in runs), *map(statistics.median, columns))


class Meter:
    def __init__(self, server: int, engine: str) -> None:
        self.pids = [server, server_pid(engine)]
        self.before = [cpu_seconds(pid) for pid in self.pids]

    def run(self, calls: int, seconds: float, p99_ms: float) -> Run:
        used = (cpu_seconds(pid) - before for pid, before in zip(self.pids, self.before, strict=True))
        return Run(calls, calls / seconds, p99_ms, *(cpu / calls * 1e6 for cpu in used))


def fill(template: str, key: int) -> str:
    return OFFSET.sub(lambda match: str(key + int(match[1])), template)


def check(reply: str, work: Work, key: int) -> None:
    rows = {int(reference) for reference in re.findall(r"~(\d+)", reply)}
    if rows != set(range(key, key + 2 * work.rows, 2)) or not all(fill(text, key) in reply for text in work.holds):
        raise AssertionError(f"a wrong reply to {fill(message(work.call), key)[:300]}: {reply[:1000]}")


def over_http(
    server: HttpServer, work: Work, seconds: int, connections: int = CONNECTIONS, engine: str = "postgres"
) -> Run:
    body = message(work.call, "<0>")
    sample = server.send(fill(body, FIRST))
    check(sample, work, FIRST)
    ends = ["~<0>", f"~<{2 * work.rows - 2}>"] if work.rows else []
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds + 30}s", "--timeout", "30s"]
    command += [f"-H{name}: {value}" for name, value in server.headers().items()]
    command += ["-s", str(Path(__file__).with_name("load.lua")), f"http://127.0.0.1:{server.port}/mcp", "--"]
    command += [*map(str, (seconds, connections, FIRST, LAST_KEY, sample.count("~"))), body, *ends, *work.holds]
    meter = Meter(server.pid, engine)
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 60)
    calls, microseconds, p99, failed = map(float, done.stdout.splitlines()[-1].split())
    if failed or not calls:
        raise AssertionError(f"{failed:.0f} of {calls:.0f} calls to {server.name} failed: {done.stderr}")
    return meter.run(int(calls), microseconds / 1e6, p99 / 1e3)


def over_stdio(server: StdioServer, work: Work, seconds: int) -> Run:
    """One call at a time, as a desktop client makes them. Checking a reply is not timed."""
    body, times = message(work.call, "<0>"), list[float]()
    meter, deadline = Meter(server.process.pid, "postgres"), time.monotonic() + seconds
    while time.monotonic() < deadline:
        key = random.randrange(FIRST, LAST_KEY, 2)
        request, start = fill(body, key), time.perf_counter()
        reply = server.send(request)
        times.append(time.perf_counter() - start)
        check(reply, work, key)
    return meter.run(len(times), sum(times), sorted(times)[len(times) * 99 // 100] * 1e3)


def pgbench(url: str, sql: str, seconds: int) -> float:
    """Calls a second with no server in between, and the statement prepared."""
    script = f"\\set key {FIRST} + 2 * random(0, {(LAST_KEY - FIRST) // 2})\n"
    script += "".join(f"\\set key{offset} :key + {offset}\n" for offset in OFFSET.findall(sql))
    script += OFFSET.sub(r":key\1", sql) + ";\n"
    command = [postgres_program("pgbench"), "-n", "-Mprepared", f"-c{CONNECTIONS}", f"-T{seconds}", "-f-", url]
    output = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(output.partition("tps = ")[2].split()[0])
