"""Rowveil with everything on, against peers that govern nothing and get the tenant filter written into their SQL."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

import load
import plot
import servers
import shop
from load import Run
from processes import megabytes
from servers import HttpServer, StdioServer
from setting import Setting, figure, table
from shop import Work

SIZES = {"Lookup by key": 1, "100 rows": 100, "1,000 rows": 1000}
BATCH = "Five lookups"
COLUMNS = ["Calls a second", "p99, ms", "Server CPU, µs a call", "Database CPU, µs a call"]


def cells(run: Run) -> list[float]:
    return [run.rate, run.p99_ms, run.server_us, run.database_us]


def work_for(server: HttpServer | StdioServer, rows: int) -> Work:
    if server.name == "Rowveil":
        return shop.governed(rows)
    return Work(server.query(shop.select(rows, by_hand=True)), rows, ("customer.<0>@example.com",))


def race(setting: Setting) -> None:
    """Against MCP Toolbox and DBHub over HTTP, with pgbench as the limit."""
    url, scratch = shop.postgres(), setting.scratch
    runs, limits = defaultdict[tuple[str, str], list[Run]](list), defaultdict[str, list[float]](list)
    with (
        servers.rowveil(scratch, url, shop.POLICY) as ours,
        servers.toolbox(scratch, url) as toolbox,
        servers.dbhub(scratch, url) as dbhub,
    ):
        field = [ours, toolbox, dbhub]
        for server in field:
            server.send(load.fill(servers.message(work_for(server, 1).call), shop.FIRST))
        idle = [megabytes(server.pid) for server in field]
        for server in field:
            # Fills the pools, and lets Node compile its hot paths.
            load.over_http(server, work_for(server, 1), setting.seconds)
        for turn in range(setting.rounds):
            for name, rows in SIZES.items():
                for server in field[turn % 3 :] + field[: turn % 3]:
                    runs[name, server.name].append(load.over_http(server, work_for(server, rows), setting.seconds))
                limits[name].append(load.pgbench(url, shop.select(rows, by_hand=True), setting.seconds))
            runs[BATCH, ours.name].append(load.over_http(ours, shop.BATCH, setting.seconds))
        memory = [
            (server.name, before, megabytes(server.pid, peak=True)) for server, before in zip(field, idle, strict=True)
        ]

    medians = {key: load.median(each) for key, each in runs.items()}
    rates = {name: {server.name: medians[name, server.name].rate for server in field} for name in SIZES}
    for name in SIZES:
        rates[name]["pgbench"] = statistics.median(limits[name])

    def details() -> Iterator[list[str | float]]:
        for (name, server), run in medians.items():
            each = [run.rate for run in runs[name, server]]
            yield [name, server, *cells(run), f"{figure(min(each))} to {figure(max(each))}"]
        for name, each in limits.items():
            yield [name, "pgbench", rates[name]["pgbench"], "", "", "", f"{figure(min(each))} to {figure(max(each))}"]

    def ratios() -> Iterator[list[str | float]]:
        for name in [*SIZES, BATCH]:
            single, calls = ("Lookup by key", 5) if name == BATCH else (name, 1)
            peers, run = [medians[single, peer.name] for peer in field[1:]], medians[name, ours.name]
            rate, p99 = max(peer.rate for peer in peers) / calls, min(peer.p99_ms for peer in peers)
            yield [name, run.rate / rate, run.p99_ms / p99]

    table("Over HTTP", ["Work", "Server", *COLUMNS, "Slowest and fastest run"], details())
    table("Rowveil as a multiple of the best peer", ["Work", "Calls a second", "p99"], ratios())
    table("Resident memory, MB", ["Server", "Idle", "Peak under load"], memory)
    if setting.plot:
        setting.plot.write_text(plot.svg(rates))


def stdio(setting: Setting) -> None:
    """Against a2db over stdio."""
    url, runs = shop.postgres(), defaultdict[tuple[str, str], list[Run]](list)
    with servers.rowveil_stdio(setting.scratch, url, shop.POLICY) as ours, servers.a2db(setting.scratch, url) as a2db:
        for _ in range(setting.rounds):
            for name, rows in SIZES.items():
                for server in (ours, a2db):
                    runs[name, server.name].append(load.over_stdio(server, work_for(server, rows), 1))
    lines: list[list[str | float]] = [[*key, *cells(load.median(each))] for key, each in runs.items()]
    table("Over stdio, one call at a time", ["Work", "Server", *COLUMNS], lines)
