"""Every rung is reached through the official MCP client."""

import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

HERE = Path(__file__).parent
RUNGS = ["Passthrough", "Engine read-only", "Single statement", "Output names", "Source lineage", "Rowveil"]


@dataclass
class Reply:
    text: str
    """The text that a model reads."""
    whole: str
    """Everything that the client got."""
    header: list[str]
    rows: list[list[str]]
    answered: bool


Ask = Callable[[str], Awaitable[Reply]]


@asynccontextmanager
async def connect(rung: int, url: str, folder: Path, role: str = "support") -> AsyncIterator[Ask]:
    """`rung` counts from 1."""
    if rung == len(RUNGS):
        command = os.environ["ROWVEIL_BIN"]
        args = ["serve", "--stdio", "-f", str(HERE / "policy.yaml"), "--state", str(folder / "state")]
        args += ["--role", role, "--attribute", "tenant=1"]
    else:
        command, args = sys.executable, ["-B", str(HERE / "weak_server.py"), str(rung)]
    environment = {"LADDER_URL": url, "ROWVEIL_LOG": "error"}
    async with Client(StdioServerParameters(command=command, args=args, env=environment)) as client:

        async def ask(sql: str) -> Reply:
            result = await client.call_tool("execute", {"sql": sql})
            text = "".join(block.text for block in result.content if isinstance(block, TextContent))
            (answer,) = json.loads(text)["results"].values()
            if answer.get("truncated") or answer.get("error", {}).get("retryable"):
                raise RuntimeError(f"this reply says nothing about the policy: {text}")
            header, *rows = (line.split("\t") for line in answer.get("data", "").split("\n"))
            return Reply(text, result.model_dump_json(), header, rows, "data" in answer)

        yield ask
