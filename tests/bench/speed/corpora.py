"""Public query sets: TPC-H against filters written by hand, and the time that governing takes."""

import json
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import databases
import psycopg
import servers
import shop
from servers import KEY, Call, Json, execute, role
from setting import Setting, built, figure, table

TPCH_TABLES = ["customer", "orders", "lineitem", "part", "partsupp", "supplier", "nation", "region"]
TPCH_FILTERS: dict[str, Json] = {
    "customer": {"rows": "tenant_id = :tenant"},
    "orders": {"through": {"column": "o_custkey", "table": "customer"}},
}
# PostgreSQL merges a plain view into the query, just as if its condition had been typed there.
TPCH_TENANTS = """
ALTER TABLE customer ADD PRIMARY KEY (c_custkey), ADD tenant_id integer;
ALTER TABLE orders ADD FOREIGN KEY (o_custkey) REFERENCES customer;
UPDATE customer SET tenant_id = 42 + c_custkey % 2;
CREATE SCHEMA by_hand;
CREATE VIEW by_hand.customer AS SELECT * FROM public.customer WHERE tenant_id = 42;
CREATE VIEW by_hand.orders AS SELECT * FROM public.orders WHERE o_custkey IN (SELECT c_custkey FROM by_hand.customer)
"""
TPCH_KEYS = {
    "customer": ["c_custkey"],
    "orders": ["o_orderkey", "o_custkey"],
    "lineitem": ["l_orderkey", "l_partkey", "l_suppkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "supplier": ["s_suppkey"],
}


def queries(corpus: Path) -> list[Json]:
    return [json.loads(line) for line in (corpus / "queries.postgres.jsonl").read_text().splitlines()]


def multiplied(copies: int) -> Iterator[str]:
    """Repeats the rows under new keys."""
    for name, keys in TPCH_KEYS.items():
        shifted = ", ".join(f"{key} = {key} + 1000000" for key in keys)
        yield f"CREATE TEMPORARY TABLE copy AS TABLE {name};"
        yield f"UPDATE copy SET {shifted}; INSERT INTO {name} TABLE copy;" * (copies - 1)
        yield "DROP TABLE copy;"


def tpch(setting: Setting) -> None:
    """TPC-H under row filters, against the same filters written by hand. Needs --corpora."""
    assert setting.corpora
    corpus = setting.corpora / "tpch"
    rules = [{"name": name, "verbatim": ["*"], **TPCH_FILTERS.get(name, {})} for name in TPCH_TABLES]
    limits = {"limits": {"rows": 100_000, "bytes": "64Mi", "timeout": "60s"}}
    # PostgreSQL may turn to a generic plan at a statement's sixth run, so most runs come after that.
    rounds = 1 if setting.smoke else 13
    for copies in [1] if setting.smoke else [1, 10]:
        url = databases.postgres("\n".join([databases.dump(corpus, "tpch"), *multiplied(copies), TPCH_TENANTS]))
        with (
            servers.rowveil(setting.scratch, url, {"roles": [role(KEY, rules)]}, limits) as server,
            psycopg.connect(url, autocommit=True, options="-c search_path=by_hand,public") as bare,
            server.connect() as kept,
        ):
            ask = partial(server.answer, kept=kept)
            ask(execute("SELECT 1"))
            times = {query["id"]: compare(ask, bare, query["sql"], rounds) for query in queries(corpus)}
        ratios = {name: ours / by_hand for name, (by_hand, ours) in times.items()}
        rows: list[list[str | float]] = [[name, *times[name], ratios[name]] for name in times]
        rows += [["Median", "", "", statistics.median(ratios.values())], ["Worst", "", "", max(ratios.values())]]
        table(f"TPC-H, the corpus's rows × {copies}", ["Query", "By hand, ms", "Through Rowveil, ms", "Ratio"], rows)


def compare(ask: Callable[[Call], Json], bare: psycopg.Connection, sql: str, rounds: int) -> tuple[float, float]:
    """The median milliseconds of each, once they are seen to give the same rows."""
    by_hand, ours = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        result = bare.pgconn.exec_(sql.encode())
        middle = time.perf_counter()
        answer = ask(execute(sql))["results"]["q0"]
        ours.append(time.perf_counter() - middle)
        by_hand.append(middle - start)
        cells = ([result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples))
        expected = Counter(b"\t".join(rb"\N" if cell is None else cell for cell in row).decode() for row in cells)
        found = Counter(answer.get("data", "").split("\n")[1:])
        # Rows that tie under a LIMIT may differ.
        tied = "limit" in sql.lower() and found.total() == expected.total()
        if "error" in answer or result.error_message or (found != expected and not tied):
            raise AssertionError(f"the answers differ for {sql}: {str(answer)[:500]} {result.error_message!r}")
    return statistics.median(by_hand) * 1e3, statistics.median(ours) * 1e3


def time_govern(url: str, policy: Json, sql: Sequence[str], rounds: int) -> list[float | str]:
    """For each query its microseconds, or why it was refused."""
    job = json.dumps({"url": url, "policy": policy, "queries": sql, "rounds": rounds})
    done = subprocess.run([built("time-govern")], input=job, stdout=subprocess.PIPE, text=True, check=True)
    return list(json.loads(done.stdout))


def everything_filtered(url: str) -> Json:
    """Shows each table and view, behind a row filter."""
    with psycopg.connect(url) as connection:
        names = connection.execute(
            """SELECT format('"%s"."%s"', nspname, relname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname NOT IN ('pg_catalog', 'information_schema')"""
        ).fetchall()
    return {"roles": [role(KEY, [{"name": name, "allow": ["*"], "rows": ":tenant = '42'"} for (name,) in names])]}


def govern(setting: Setting) -> None:
    """Governing each PostgreSQL query of the corpora, with nothing cached. Needs --corpora."""
    assert setting.corpora
    results = defaultdict[str, list[float | str]](list)
    for corpus in sorted(path.parent for path in setting.corpora.glob("*/queries.postgres.jsonl")):
        found = queries(corpus)
        for name in sorted({query["db"] for query in found})[: 1 if setting.smoke else None]:
            url = databases.postgres(databases.dump(corpus, name))
            sql = [query["sql"] for query in found if query["db"] == name]
            results[corpus.name] += time_govern(url, everything_filtered(url), sql, 1 if setting.smoke else 9)
    results["All"] = [result for each in results.values() for result in each]

    def summary(name: str, each: Sequence[float | str]) -> list[str | float]:
        times = sorted(result for result in each if not isinstance(result, str))
        counts = [str(len(times)), str(len(each) - len(times))]
        return [name, *counts, statistics.median(times), times[len(times) * 99 // 100], times[-1]]

    header = ["Corpus", "Governed", "Refused", "Median, µs", "p99, µs", "Slowest, µs"]
    table("Governing, uncached", header, (summary(name, each) for name, each in results.items()))


def repeated(separator: str, item: str, count: int) -> str:
    return separator.join(item.format(n=n, before=n - 1) for n in range(1, count + 1))


GROWING: dict[str, Callable[[int], str]] = {
    "Output columns": lambda n: f"SELECT {repeated(', ', 'balance + {n} AS c{n}', n)} FROM customers",
    "Values in `IN`": lambda n: f"SELECT id FROM customers WHERE id IN ({repeated(', ', '{n}', n)})",
    "Terms under `OR`": lambda n: f"SELECT id FROM customers WHERE {repeated(' OR ', 'balance / {n} = 1', n)}",
    "Terms under `AND`": lambda n: f"SELECT id FROM customers WHERE {repeated(' AND ', 'id <> {n}', n)}",
    "Arms of `CASE`": lambda n: f"SELECT CASE {repeated(' ', 'WHEN id = {n} THEN city', n)} END FROM customers",
    "Keys of `GROUP BY`": lambda n: "SELECT {0} FROM customers GROUP BY {0}".format(repeated(", ", "id + {n}", n)),
    "Branches of `UNION ALL`": lambda n: repeated(" UNION ALL ", "SELECT email FROM customers WHERE id = {n}", n),
    "Joins": lambda n: (
        f"SELECT c0.id FROM customers c0 {repeated(' ', 'JOIN customers c{n} ON c{n}.id = c{before}.id', n)}"
    ),
    "Chained `WITH` queries": lambda n: (
        f"WITH w0 AS (SELECT id FROM customers), {repeated(', ', 'w{n} AS (SELECT id FROM w{before})', n)} "
        f"SELECT id FROM w{n}"
    ),
}


def growth(setting: Setting) -> None:
    """How the time to govern grows with a query's size."""
    sizes = [10, 100, 1000]

    def row(name: str) -> list[str | float]:
        times = time_govern(shop.postgres(), shop.POLICY, list(map(GROWING[name], sizes)), 1 if setting.smoke else 9)
        return [name, *(f"refused: {each}" if isinstance(each, str) else figure(each) for each in times)]

    table("Governing a growing query, µs", ["Number of", *(f"{size:,}" for size in sizes)], map(row, GROWING))
