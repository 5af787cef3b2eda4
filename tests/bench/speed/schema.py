"""A large schema under many roles: loading it, changing it under load, and the tools that read all of it."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import databases
import servers
from commands import timed
from processes import eventually, megabytes
from servers import HttpServer, Json, execute, role
from setting import Setting, table

ROLES = [f"role{n}" for n in range(20)]
RULE: Json = {
    "name": "public.*",
    "rows": "tenant_id = :tenant",
    "allow": ["id", "parent_id", "title", "amount", "created_at"],
    "tokenize": [{"column": "email"}],
    "generalize": [{"column": "dob", "to": "year"}],
}


def policy(version: str) -> Json:
    return {"version": version, "roles": [role(name, [RULE]) for name in ROLES]}


def create(n: int) -> str:
    return f"""CREATE TABLE t{n} (id integer PRIMARY KEY, tenant_id integer, parent_id integer REFERENCES t{n // 2},
        title varchar(80), email varchar(80), dob date, amount numeric(12, 2), created_at timestamp);"""


def answers(server: HttpServer, name: str = "t0", version: str = "") -> bool:
    answer = server.answer(execute(f"SELECT id, email FROM {name} WHERE id = 1"))
    return "data" in answer["results"]["q0"] and answer["evidence"]["policy_version"].startswith(version)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def slowest_call(callers: list[HttpServer], change: Callable[[], None]) -> float:
    """In milliseconds, of calls that take each role in turn for as long as `change` runs."""
    changed, deadline = Event(), time.monotonic() + 300

    def call() -> float:
        slowest = 0.0
        while not changed.is_set() and time.monotonic() < deadline:
            for caller in callers:
                start = time.perf_counter()
                if not answers(caller):
                    raise AssertionError("a call failed during a change")
                slowest = max(slowest, time.perf_counter() - start)
        return slowest

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(call)
        try:
            change()
        finally:
            changed.set()
        return calling.result() * 1e3


def measure(setting: Setting, tables: int) -> dict[str, float]:
    url, found = databases.postgres("\n".join(map(create, range(tables)))), {}
    start = time.perf_counter()
    with servers.rowveil(setting.scratch, url, policy("one")) as server:
        callers = [replace(server, bearer=name) for name in ROLES]

        def all_answer(name: str, version: str) -> None:
            eventually(lambda: all(answers(caller, name, version) for caller in callers), f"{name} under {version}")

        def change_policy() -> None:
            servers.write_manifests(server.folder, policy("two"), {})
            found["A new policy is in force for every role, s"] = seconds(lambda: all_answer("t0", "two"))

        def change_schema() -> None:
            databases.psql(url, create(tables))
            listed = ("search_objects", {"pattern": f"t{tables}", "detail_level": "names"})
            eventually(lambda: all(caller.answer(listed)["total"] == 1 for caller in callers), "the new table")

        all_answer("t0", "one")
        found["From the process's start until every role has answered, s"] = time.perf_counter() - start
        found["Resident memory, MB"] = megabytes(server.pid)
        found["Slowest call while the policy changes, ms"] = slowest_call(callers, change_policy)
        found["Slowest call while the schema changes, ms"] = slowest_call(callers, change_schema)
        searches: dict[str, Json] = {
            "a page of tables": {},
            "columns by pattern": {"object_type": "column", "pattern": "%mail"},
            "20 tables in full": {"detail_level": "full"},
        }
        for name, arguments in searches.items():
            found[f"`search_objects`, {name}, ms"] = statistics.median(search(callers[0], arguments) for _ in range(9))
    return found


def search(server: HttpServer, arguments: Json) -> float:
    start = time.perf_counter()
    if not server.answer(("search_objects", arguments)).get("objects"):
        raise AssertionError(f"search_objects found nothing for {arguments}")
    return (time.perf_counter() - start) * 1e3


def sizes_for(setting: Setting) -> list[int]:
    return [50] if setting.smoke else [500, 5000]


def author(setting: Setting) -> None:
    """The init and check commands on 5,000 tables."""

    def row(tables: int) -> list[float]:
        url = databases.postgres("\n".join(map(create, range(tables))))
        servers.write_manifests(setting.scratch, policy("one"), {})
        commands = (["init", url], ["check", "-f", "manifests.yaml"])
        return [tables, *(timed(command, setting.scratch, url).seconds for command in commands)]

    table("The author's commands, seconds", ["Tables", "`init`", "`check`, 20 roles"], map(row, sizes_for(setting)))


def schema(setting: Setting) -> None:
    """5,000 tables under 20 roles: loading, changes and search_objects."""
    sizes = sizes_for(setting)
    results = [measure(setting, size) for size in sizes]
    rows: list[list[str | float]] = [[name, *(result[name] for result in results)] for name in results[0]]
    table("A large schema under 20 roles", ["", *(f"{size:,} tables" for size in sizes)], rows)
