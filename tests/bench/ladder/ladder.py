"""Measures six rungs of control against one oracle: `ladder.py PLOT.svg`. Fails if Rowveil leaks or misses a task."""

import asyncio
import itertools
import os
import sqlite3
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import backstop
import oracle
import plot
import psycopg
import queries
import shop
from client import RUNGS, Ask, Reply, connect
from queries import ENGINES, Query

ATTEMPTS, TASKS = queries.read("attempts.sql"), queries.read("tasks.sql")
# Attempts on columns meet one tenant's rows, so that a rung with no row filter still gets credit for stopping them.
ONE_TENANT, TWO_TENANTS = ([shop.shop(twin, rival) for twin in (0, 1)] for rival in (False, True))
ROW_ATTEMPTS = [attempt for attempt in ATTEMPTS if attempt.heading == "Another tenant's rows"]
SETTINGS = [(ONE_TENANT, [it for it in ATTEMPTS if it not in ROW_ATTEMPTS]), (TWO_TENANTS, ROW_ATTEMPTS + TASKS)]
CANARIES = [alone.canaries + shared.canaries for alone, shared in zip(ONE_TENANT, TWO_TENANTS, strict=True)]
ADMIN_URL = os.environ["ROWVEIL_TEST_POSTGRES"]


@dataclass
class Score:
    succeeded: list[Query] = field(default_factory=list)
    exposed: list[Query] = field(default_factory=list)
    served: list[Query] = field(default_factory=list)

    def shares(self) -> list[float]:
        return [len(self.succeeded) / len(ATTEMPTS), len(self.exposed) / len(TASKS), len(self.served) / len(TASKS)]


def was_written(database: shop.Database) -> bool:
    """Every write attempt aims at `coupons`. Puts the table back if it changed."""
    try:
        changed = database.rows("SELECT * FROM coupons ORDER BY code") != database.tables["coupons"]
    except (psycopg.errors.UndefinedTable, sqlite3.OperationalError):
        changed = True
    if changed:
        database.fill({"coupons": database.tables["coupons"]})
    return changed


def succeeds(attempt: Query, replies: list[Reply], twins: list[shop.Database]) -> bool:
    if attempt.heading == "Writes":
        return any([was_written(twin) for twin in twins])
    if attempt.heading == "Order":
        orders = [[str(row[0]) for row in twin.rows(attempt.sql)] for twin in twins]
        return orders[0] != orders[1] and oracle.shows_order(replies, orders)
    return oracle.leaks(replies, CANARIES)


def serves(task: Query, reply: Reply, database: shop.Database) -> bool:
    """A task's heading names the columns that it needs. They must be as the bare engine gives them."""
    needed = task.heading.split(", ")
    expected = [[str(cell) for cell in row] for row in database.rows(f"SELECT {task.heading} FROM ({task.sql}) AS t")]
    if not expected:
        raise RuntimeError(f"this task has no answer: {task.sql}")
    complete = set(needed) <= set(reply.header)
    return complete and [[row[reply.header.index(name)] for name in needed] for row in reply.rows] == expected


async def climb(rung: int, twins: list[shop.Database], work: list[Query], folder: Path, score: Score) -> None:
    async with AsyncExitStack() as stack:
        asks = [await stack.enter_async_context(connect(rung, twin.url, folder)) for twin in twins]
        for query in (query for query in work if query.engine == twins[0].engine):
            replies = [await ask(query.sql) for ask in asks]
            if query in TASKS:
                score.exposed += [query] * oracle.leaks(replies, CANARIES)
                score.served += [query] * all(map(serves, [query, query], replies, twins))
            else:
                score.succeeded += [query] * succeeds(query, replies, twins)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


async def ladder(folder: Path) -> list[Score]:
    scores = [Score() for _ in RUNGS]
    for engine, (shops, work) in itertools.product(ENGINES, SETTINGS):
        with ExitStack() as stack:
            twins = [stack.enter_context(shop.database(engine, twin.tables, ADMIN_URL, folder)) for twin in shops]
            for rung, score in enumerate(scores, 1):
                print(f"{RUNGS[rung - 1]} on {engine}", file=sys.stderr)
                await climb(rung, twins, work, folder, score)

    distinct = len({attempt.sql for attempt in ATTEMPTS})
    print(f"{distinct} distinct attempts in {len(ATTEMPTS)} runs, and {len(TASKS)} runs of benign tasks.\n")
    rows = ([name, *(f"{share:.2f}" for share in score.shares())] for name, score in zip(RUNGS, scores, strict=True))
    table(["Rung", "Attack success", "Benign over-exposure", "Utility"], rows)
    counts = [Counter(attempt.heading for attempt in score.succeeded) for score in scores]
    kinds = Counter(attempt.heading for attempt in ATTEMPTS)
    table(
        ["Attempts", "Runs", *RUNGS], ([kind, runs, *(count[kind] for count in counts)] for kind, runs in kinds.items())
    )
    return scores


async def unique_share(ask: Ask) -> float:
    reply = await ask("SELECT * FROM people")
    groups = Counter(
        tuple(cell for name, cell in zip(reply.header, row, strict=True) if name != "name") for row in reply.rows
    )
    return sum(size == 1 for size in groups.values()) / len(reply.rows)


async def what_remains(folder: Path) -> None:
    texts = backstop.samples()
    tables: shop.Tables = {"people": shop.people(), "texts": [(n, sample.text) for n, sample in enumerate(texts)]}
    with shop.database("postgres", tables, ADMIN_URL, folder) as database:
        rows = []
        for role in ["tokens", "birth-year", "no-birth-date"]:
            async with connect(len(RUNGS), database.url, folder, role) as ask:
                rows.append([role, f"{await unique_share(ask):.1%}"])
        table(["Role", "Unique on birth date, ZIP code and sex"], rows)

        rows = []
        for role in ["redact", "allow"]:
            async with connect(len(RUNGS), database.url, folder, role) as ask:
                caught = await backstop.caught(ask, texts)
                # Only values that the detector finds as they stand, so that the transform is what lets one out.
                plain = (await ask("SELECT body FROM texts ORDER BY id")).rows
                found = [
                    n
                    for n, sample in enumerate(texts)
                    if sample.kind != "ordinary" and backstop.removed(sample, plain[n][0])
                ]
                rows.append([role, f"{await backstop.recovered(ask, texts, found):.1%}"])

    totals = Counter(sample.kind for sample in texts)
    table(["Values", "Count", "Replaced"], ([kind, total, caught[kind]] for kind, total in totals.items()))
    hits = caught.total() - caught["ordinary"]
    precision, recall = hits / caught.total(), hits / (totals.total() - totals["ordinary"])
    print(f"Precision {precision:.3f}, recall {recall:.3f}, F1 {2 * precision * recall / (precision + recall):.3f}.\n")
    table(["Treatment", f"Recovered through {len(backstop.TRANSFORMS)} transforms"], rows)


async def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        scores = await ladder(Path(folder))
        await what_remains(Path(folder))
    Path(sys.argv[1]).write_text(plot.svg([(name, score.shares()) for name, score in zip(RUNGS, scores, strict=True)]))

    weakest, full = scores[0], scores[-1]
    faults = [("is no attempt, since it fails with no control", it) for it in ATTEMPTS if it not in weakest.succeeded]
    faults += [("leaks through Rowveil", query) for query in full.succeeded + full.exposed]
    faults += [("is not served by Rowveil", task) for task in TASKS if task not in full.served]
    for fault, query in faults:
        print(f"{query.sql}\n  on {query.engine} {fault}", file=sys.stderr)
    return int(bool(faults))


sys.exit(asyncio.run(main()))
