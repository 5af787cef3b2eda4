"""Rowveil and its peers, each set up to be as fast as its settings allow."""

import hashlib
import json
import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import urlsplit

from processes import eventually, free_port, running
from setting import built

Json = dict[str, Any]
Call = tuple[str, Json]
"""A tool's name and its arguments."""

PROTOCOL = "2025-11-25"
KEY = "bench"
POOL = 16


def message(call: Call, key: str = "1") -> str:
    params = json.dumps({"name": call[0], "arguments": call[1]}, separators=(",", ":"))
    return f'{{"jsonrpc":"2.0","id":{key},"method":"tools/call","params":{params}}}'


def execute(*queries: str, **arguments: Any) -> Call:
    return "execute", {"queries": [{"name": f"q{n}", "sql": sql} for n, sql in enumerate(queries)], **arguments}


@dataclass(frozen=True)
class HttpServer:
    name: str
    pid: int
    port: int
    folder: Path
    query: Callable[[str], Call]
    bearer: str = KEY

    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
            "Authorization": f"Bearer {self.bearer}",
        }

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))

    def send(self, body: str, kept: HTTPConnection | None = None) -> str:
        with nullcontext(kept) if kept else self.connect() as connection:
            connection.request("POST", "/mcp", body.encode(), self.headers())
            return connection.getresponse().read().decode()

    def answer(self, call: Call, kept: HTTPConnection | None = None) -> Json:
        """The object in Rowveil's reply."""
        answer: Json = json.loads(json.loads(self.send(message(call), kept))["result"]["content"][0]["text"])
        return answer


@dataclass(frozen=True)
class StdioServer:
    name: str
    process: subprocess.Popen[bytes]
    query: Callable[[str], Call]

    def write(self, body: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{body}\n".encode())
        self.process.stdin.flush()

    def send(self, body: str) -> str:
        assert self.process.stdout
        self.write(body)
        return self.process.stdout.readline().decode()

    def greet(self) -> None:
        params = {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.send(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}))
        self.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))


def role(name: str, tables: Sequence[Json], **more: Any) -> Json:
    """Its API key is its name, and its tenant is 42."""
    key = {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest()}
    subjects = [{"apiKey": key, "attributes": {"tenant": "42"}}]
    return {"name": name, "subjects": subjects, "query": True, "tables": tables, **more}


def write_manifests(folder: Path, policy: Json, tool: Json) -> None:
    tool = {"source": {"url": "$(URL)", "maxConnections": POOL}, "policyRef": {"name": "bench"}, **tool}
    documents = [
        json.dumps({"apiVersion": "rowveil.dev/v1alpha1", "kind": kind, "metadata": {"name": "bench"}, "spec": spec})
        for kind, spec in (("DatabaseTool", tool), ("DisclosurePolicy", policy))
    ]
    (folder / "draft").write_text("---\n" + "\n---\n".join(documents))
    (folder / "draft").replace(folder / "manifests.yaml")


@contextmanager
def listening(command: Sequence[str], port: int, folder: Path, environment: Mapping[str, str]) -> Iterator[int]:
    with running(command, folder, environment) as process:

        def accepts() -> bool:
            if process.poll() is not None:
                raise ChildProcessError(f"{command[0]} ended")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(accepts, f"{command[0]} to listen")
        yield process.pid


def serve(folder: Path, policy: Json, tool: Json) -> list[str]:
    write_manifests(folder, policy, tool)
    return [built("rowveil"), "serve", "-f", "manifests.yaml", "--state", "state"]


@contextmanager
def rowveil(
    scratch: Path, url: str, policy: Json, tool: Json | None = None, options: Sequence[str] = ()
) -> Iterator[HttpServer]:
    folder, port = Path(mkdtemp(dir=scratch)), free_port()
    command = [*serve(folder, policy, tool or {}), "--listen", f"127.0.0.1:{port}", *options]
    with listening(command, port, folder, {"URL": url}) as pid:
        yield HttpServer("Rowveil", pid, port, folder, execute)


@contextmanager
def rowveil_stdio(scratch: Path, url: str, policy: Json) -> Iterator[StdioServer]:
    folder = Path(mkdtemp(dir=scratch))
    with running([*serve(folder, policy, {}), "--stdio", "--attribute", "tenant=42"], folder, {"URL": url}) as process:
        server = StdioServer("Rowveil", process, execute)
        server.greet()
        yield server


def installed(pattern: str) -> str:
    return str(next(Path(os.environ["ROWVEIL_TEST_TOOLS"]).glob(pattern)))


@contextmanager
def toolbox(scratch: Path, url: str) -> Iterator[HttpServer]:
    folder, port, parts = Path(mkdtemp(dir=scratch)), free_port(), urlsplit(url)
    source = {
        "kind": "postgres",
        "host": parts.hostname,
        "port": str(parts.port),
        "database": parts.path[1:],
        "user": parts.username,
        "password": parts.password,
        # Its default prepares every statement, which costs a round trip when the literals change.
        "queryExecMode": "simple_protocol",
        "queryParams": {"pool_max_conns": str(POOL)},
    }
    tool = {"kind": "postgres-execute-sql", "source": "bench", "description": "Runs SQL."}
    (folder / "tools.yaml").write_text(json.dumps({"sources": {"bench": source}, "tools": {"execute_sql": tool}}))
    command = [installed("peers/lib/*/site-packages/toolbox_server/bin/toolbox"), "--config", "tools.yaml"]
    command += ["--address", "127.0.0.1", "--port", str(port), "--log-level", "WARN", "--disable-version-check"]
    with listening(command, port, folder, {}) as pid:
        yield HttpServer("Toolbox", pid, port, folder, lambda sql: ("execute_sql", {"sql": sql}))


@contextmanager
def dbhub(scratch: Path, url: str) -> Iterator[HttpServer]:
    folder, port = Path(mkdtemp(dir=scratch)), free_port()
    (folder / "dbhub.toml").write_text(f'[[sources]]\nid = "bench"\ndsn = "{url}"\npool_max_connections = {POOL}\n')
    command = [installed("node/bin/node"), installed("dbhub/node_modules/.bin/dbhub"), "--config", "dbhub.toml"]
    command += ["--transport", "http", "--host", "127.0.0.1", "--port", str(port)]
    with listening(command, port, folder, {"NODE_ENV": "production"}) as pid:
        yield HttpServer("DBHub", pid, port, folder, lambda sql: ("execute_sql", {"sql": sql}))


@contextmanager
def a2db(scratch: Path, url: str) -> Iterator[StdioServer]:
    connection = {"project": "bench", "env": "bench", "db": "bench"}
    with running([installed("a2db/bin/a2db-mcp")], Path(mkdtemp(dir=scratch)), {}) as process:
        server = StdioServer("a2db", process, lambda sql: execute(sql, connection=connection, limit=1000))
        server.greet()
        server.send(message(("login", {**connection, "dsn": url.replace("postgres:", "postgresql:", 1)})))
        yield server
