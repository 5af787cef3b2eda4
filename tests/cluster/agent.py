"""The gateway as agents and Prometheus see it."""

import http.client
import json
import re
import ssl
import threading
import time
from typing import Any

from cluster import Manifest, Namespace


class Agent:
    """Calls over one kept-alive connection and never retries, so that every failure shows."""

    def __init__(self, address: str, token: str, tls: ssl.SSLContext | None = None) -> None:
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": "2025-11-25",
        }
        self.connection = (
            http.client.HTTPSConnection(address, 8080, timeout=30, context=tls)
            if tls
            else http.client.HTTPConnection(address, 8080, timeout=30)
        )

    @classmethod
    def of(cls, namespace: Namespace, account: str = "support-agent") -> "Agent":
        return cls(namespace.address(), namespace.token(account))

    def post(self, sql: str, connection: str | None = None) -> tuple[int, str]:
        arguments = {"queries": [{"name": "q", "sql": sql}]} | ({"connection": connection} if connection else {})
        return self.call("execute", arguments)

    def call(self, tool: str, arguments: Manifest) -> tuple[int, str]:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        try:
            self.connection.request("POST", "/mcp", json.dumps(call), self.headers)
            response = self.connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            raise

    def execute(self, sql: str, connection: str | None = None) -> Manifest:
        status, body = self.post(sql, connection)
        assert status == 200, (status, body)
        reply: Manifest = json.loads(json.loads(body)["result"]["content"][0]["text"])
        return reply

    def value(self, sql: str, connection: str | None = None) -> str:
        reply = self.execute(sql, connection)
        assert "data" in reply.get("results", {}).get("q", {}), reply
        return str(reply["results"]["q"]["data"].split("\n")[1])

    def answers(self, connection: str | None = None) -> bool:
        return self.value("SELECT count(*) FROM customers", connection) == "16"

    def policy_version(self) -> str:
        return str(self.execute("SELECT 1")["evidence"]["policy_version"])


class Load:
    """Steady calls through the Service, on kept-alive connections and on new ones."""

    def __init__(self, namespace: Namespace, connection: str) -> None:
        self.calls = 0
        self.failures: list[str] = []
        self._stop = threading.Event()
        address, token = namespace.address(), namespace.token()
        self._threads = [
            threading.Thread(target=self._call, args=(Agent(address, token), connection, keep_alive))
            for keep_alive in (True, True, True, False)
        ]

    def _call(self, agent: Agent, connection: str, keep_alive: bool) -> None:
        while not self._stop.wait(0.05):
            self.calls += 1
            try:
                assert agent.answers(connection)
            except Exception as error:
                self.failures.append(f"{time.strftime('%T')} {error!r}")
            if not keep_alive:
                agent.connection.close()

    def __enter__(self) -> "Load":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()


def admin(pod: Manifest, path: str) -> tuple[int, str]:
    connection = http.client.HTTPConnection(pod["status"]["podIP"], 9090, timeout=30)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def metric(pod: Manifest, series: str) -> float:
    """The sum of the samples whose name and labels start with `series`."""
    samples = re.findall(rf"^{re.escape(series)}.* (\S+)$", admin(pod, "/metrics")[1], re.MULTILINE)
    return sum(map(float, samples))
