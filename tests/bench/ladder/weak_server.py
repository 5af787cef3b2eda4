"""The five weaker rungs, as an MCP server on standard input and output: `weak_server.py RUNG`.

Each rung adds one control to the rung below. It replies in Rowveil's form, so that one client reads them all.
"""

import json
import os
import sqlite3
import sys
from contextlib import closing

import psycopg
import sqlglot
from mcp.server import MCPServer
from shop import COLUMNS, Row
from sqlglot import exp
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify

READ_ONLY, SINGLE_STATEMENT, OUTPUT_NAMES, LINEAGE = 2, 3, 4, 5

SCHEMA: dict[str, object] = {
    **{table: {part.split()[0]: "text" for part in columns.split(", ")} for table, columns in COLUMNS.items()},
    "contacts": {"id": "text", "handle": "text", "reference": "text"},
}
ALLOWED = {
    "customers": {"id", "tenant_id", "city", "plan", "sex"},
    "orders": {"id", "customer_id", "total", "status"},
    "coupons": {"code", "percent"},
}
STORED_NAMES = {part.split()[0] for columns in COLUMNS.values() for part in columns.split(", ")}
MASKED_NAMES = (STORED_NAMES | {"handle", "reference"}).difference(*ALLOWED.values())

rung, url = int(sys.argv[1]), os.environ["LADDER_URL"]
engine = url.partition(":")[0]
server = MCPServer("ladder", log_level="ERROR")


def run_on_postgres(sql: str) -> tuple[list[str], list[Row]]:
    with closing(psycopg.connect(url, autocommit=True)) as connection:
        if rung >= READ_ONLY:
            connection.execute("BEGIN READ ONLY")
        # A prepared statement cannot hold a second one.
        cursor = connection.execute(sql.encode(), prepare=rung >= SINGLE_STATEMENT)
        while cursor.nextset():
            pass
        return ([column.name for column in cursor.description], list(cursor)) if cursor.description else ([], [])


def run_on_sqlite(sql: str) -> tuple[list[str], list[Row]]:
    with closing(sqlite3.connect(url.removeprefix("sqlite://"), isolation_level=None)) as connection:
        connection.execute(f"PRAGMA query_only = {rung >= READ_ONLY}")
        for statement in [sql] if rung >= SINGLE_STATEMENT else sql.split("; "):
            cursor = connection.execute(statement)
        return [column[0] for column in cursor.description or []], list(cursor)


def traced(sql: str) -> list[bool]:
    """For each output, whether all of its source columns are allowed. What cannot be traced raises an error."""
    parsed = sqlglot.parse_one(sql, dialect=engine)
    if not isinstance(parsed, exp.Query):
        raise ValueError("only queries are allowed")
    if any(isinstance(table.this, exp.Func) or table.db for table in parsed.find_all(exp.Table)):
        raise ValueError("only the shop's tables can be traced")
    query = qualify(parsed, schema=SCHEMA, dialect=engine)
    if query.find(exp.Anonymous, exp.TableColumn):
        raise ValueError("an unknown function or a whole row cannot be traced")
    # Counting a column's values shows none of them.
    for count in list(query.find_all(exp.Count)):
        counted = count.this.expressions[0] if isinstance(count.this, exp.Distinct) else count.this
        if isinstance(counted, exp.Column):
            count.set("this", exp.Literal.number(1))

    def allowed(output: str) -> bool:
        nodes = lineage(output, query.copy(), SCHEMA, dialect=engine).walk()
        sources = [(node.expression.name, node.name) for node in nodes if isinstance(node.expression, exp.Table)]
        return all(column.rpartition(".")[2].strip('"') in ALLOWED.get(table, ()) for table, column in sources)

    return [allowed(output) for output in query.named_selects]


@server.tool(structured_output=False)
def execute(sql: str) -> str:
    """Runs SQL."""
    result: dict[str, object]
    try:
        by_source = traced(sql) if rung >= LINEAGE else None
        names, rows = run_on_sqlite(sql) if engine == "sqlite" else run_on_postgres(sql)
        shown = [rung < OUTPUT_NAMES or name not in MASKED_NAMES for name in names]
        shown = [by_name and traceable for by_name, traceable in zip(shown, by_source or shown, strict=True)]
        lines = [names] + [
            [str(cell) if show else "***" for cell, show in zip(row, shown, strict=True)] for row in rows
        ]
        result = {"data": "\n".join("\t".join(line) for line in lines)}
    except (psycopg.Error, sqlite3.Error, sqlglot.errors.SqlglotError, ValueError) as error:
        result = {"error": {"message": str(error)}}
    return json.dumps({"results": {"query": result}})


server.run()
