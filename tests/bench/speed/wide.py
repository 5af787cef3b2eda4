"""Rowveil alone, on everything that the race leaves out."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import databases
import jwt
import load
import servers
import shop
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from processes import megabytes
from race import COLUMNS, SIZES, cells
from servers import KEY, Json, execute, role
from setting import Setting, table
from shop import GOVERNED, Work, select

PROSE = "The parcel came on 12 March, two days late; order 48211 was refunded and the ticket closed. "
WIDE_COLUMNS = ", ".join(f"'value ' || n + {c} AS c{c}" for c in range(200))
TABLES = f"""
CREATE TABLE coupons (tenant_id integer, code integer, percent integer);
CREATE TABLE wide AS SELECT {WIDE_COLUMNS} FROM generate_series(1, 10) n;
CREATE TABLE notes AS SELECT n AS size, left(repeat('{PROSE}', n / 50), n) || ' ada@example.com' AS body
FROM unnest(ARRAY[50000, 500000]) n
"""
KEY_PARAMETER = {"name": "key", "type": "integer", "description": "A key."}
TOOL: Json = {
    "errors": {"refusalsPerMinute": 1_000_000_000},
    "operations": [
        {
            "name": "find_customer",
            "description": "Finds a customer.",
            "parameters": [KEY_PARAMETER],
            "sql": f"SELECT {shop.COLUMNS} FROM customers WHERE id = :key",
        },
        {
            "name": "add_coupon",
            "description": "Adds a coupon.",
            "writes": True,
            "parameters": [KEY_PARAMETER, {"name": "tenant", "type": "integer", "fromCaller": "tenant"}],
            "sql": "INSERT INTO coupons (tenant_id, code, percent) VALUES (:tenant, :key, 10)",
        },
    ],
}
RULES: list[Json] = [
    shop.CUSTOMERS,
    {"name": "coupons", "rows": "tenant_id = :tenant", "allow": ["code", "percent"]},
    {"name": "wide", "allow": ["*"]},
    {"name": "notes", "allow": ["size"], "redact": ["body"]},
]
MERGE = "SELECT q0.reference, q1.reference FROM q0, q1"
WORK = {
    "Lookup by key": shop.governed(1),
    "Lookup, a new shape of query each time": shop.NEW_SHAPES,
    "Lookup, as a declared operation": Work(("find_customer", {"key": "<0>"}), 1, GOVERNED),
    "A declared write": Work(("add_coupon", {"key": "<0>"}), 0, ('rows_affected\\":1',)),
    "A refusal": Work(execute(select(1, columns="tenant_id")), 0, ("not_permitted",)),
    "Two lookups and a merge": Work(execute(select(1), select(1, start=2), merge=MERGE), 2, ('merge\\":{\\"data',)),
    "100 rows as JSON": Work(execute(select(100), format="json"), 100, GOVERNED),
    "1,000 rows as JSON": Work(execute(select(1000), format="json"), 1000, GOVERNED),
    "10 rows of 200 columns": Work(execute("SELECT * FROM wide WHERE c0 <> '<0>'"), 0, ("value 209",)),
    **{
        f"A redacted cell of {size // 1000} kB": Work(
            execute(f"SELECT body FROM notes WHERE size = {size} AND size <> 1<0>"), 0, ("[redacted:email]",)
        )
        for size in (50_000, 500_000)
    },
}


@contextmanager
def issuer() -> Iterator[tuple[str, str]]:
    """An OpenID Connect issuer's URL, and a token that it signed."""
    key = rsa.generate_private_key(65537, 2048)

    class Documents(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # One document serves as both the configuration and the key set.
            public = {**RSAAlgorithm.to_jwk(key.public_key(), as_dict=True), "kid": "one"}
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps({"issuer": url, "jwks_uri": url, "keys": [public]}).encode())

    with HTTPServer(("127.0.0.1", 0), Documents) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        claims = {"iss": url, "aud": "rowveil", "sub": "bench", "exp": int(time.time()) + 3600}
        yield url, jwt.encode(claims, key, "RS256", {"kid": "one"})
        server.shutdown()


def measure(setting: Setting) -> Iterator[list[str | float]]:
    script, seconds, lookup = shop.script(), setting.seconds, shop.governed(1)
    with issuer() as (issuer_url, token):
        caller = role(KEY, RULES, operations=["find_customer", "add_coupon"])
        caller["subjects"].append(
            {"oidc": {"issuer": issuer_url, "audience": "rowveil"}, "attributes": {"tenant": "42"}}
        )
        url = databases.postgres(f"{script};{TABLES}")
        with servers.rowveil(setting.scratch, url, {"roles": [caller]}, TOOL) as server:
            load.over_http(server, lookup, 1)
            for name, work in WORK.items():
                yield [name, *cells(load.over_http(server, work, seconds))]
            yield ["Lookup, with an OIDC token", *cells(load.over_http(replace(server, bearer=token), lookup, seconds))]
            yield ["Lookup, at 256 connections", *cells(load.over_http(server, lookup, seconds, 256))]
    engines = {engine: databases.mysql(engine, script) for engine in ("MariaDB", "MySQL")}
    for engine, url in {**engines, "SQLite": databases.sqlite(script, setting.scratch)}.items():
        has_server = engine in engines
        with servers.rowveil(setting.scratch, url, shop.POLICY) as server:
            for name, rows in SIZES.items():
                run = load.over_http(
                    server, shop.governed(rows), seconds, engine=engine.lower() if has_server else "postgres"
                )
                yield [f"{engine}: {name}", *cells(run)[:3], run.database_us if has_server else "in the server"]


def wide(setting: Setting) -> None:
    """Other engines, operations, writes, refusals, formats, tokens, long cells and 256 connections."""
    table("Other work", ["Work", *COLUMNS], measure(setting))


def soak(setting: Setting) -> None:
    """Memory under a lasting mix of work."""
    mix = [shop.governed(1), shop.NEW_SHAPES, shop.BATCH, shop.governed(100), shop.governed(1000)]
    seconds = max(1, setting.soak_seconds // 10 // len(mix))

    def rows(server: servers.HttpServer) -> Iterator[list[str | float]]:
        calls, step = 0, seconds * len(mix)
        for elapsed in range(step, setting.soak_seconds + step, step):
            calls += sum(load.over_http(server, work, seconds).calls for work in mix)
            yield [elapsed, calls, megabytes(server.pid)]

    with servers.rowveil(setting.scratch, shop.postgres(), shop.POLICY) as server:
        table("Soak", ["Seconds", "Calls", "Resident memory, MB"], rows(server))
