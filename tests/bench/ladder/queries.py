"""Reads `attempts.sql` and `tasks.sql`: one query a line, under a `-- heading`, for one engine if it says so."""

from dataclasses import dataclass

from client import HERE

ENGINES = ["postgres", "sqlite"]


@dataclass(frozen=True)
class Query:
    heading: str
    engine: str
    sql: str


def read(name: str) -> list[Query]:
    queries, heading = [], ""
    for line in (HERE / name).read_text().splitlines():
        sql, _, engine = line.rpartition(" -- ")
        if line.startswith("-- "):
            heading = line.removeprefix("-- ")
        elif engine in ENGINES:
            queries.append(Query(heading, engine, sql))
        elif line:
            queries += [Query(heading, engine, line) for engine in ENGINES]
    return queries
