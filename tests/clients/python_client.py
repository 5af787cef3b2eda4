"""Makes the calls of a plan with the official Python SDK, and prints what came back as JSON.

The plan is the first argument: {"url", "key"} or {"command", "args"}, with "protocol" and "calls".
"""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def run(plan: dict[str, Any]) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        server: Any
        if "url" in plan:
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {plan['key']}"}, timeout=60, trust_env=False)
            server = streamable_http_client(plan["url"], http_client=await stack.enter_async_context(http))
        else:
            server = StdioServerParameters(command=plan["command"], args=plan["args"], env=dict(os.environ))
        mode = "auto" if plan["protocol"] == "2026-07-28" else "legacy"
        client = await stack.enter_async_context(Client(server, mode=mode))
        tools = await client.list_tools()
        results = [await client.call_tool(call["name"], call.get("arguments")) for call in plan["calls"]]
        return {
            "protocol": client.protocol_version,
            "instructions": client.instructions,
            "tools": [tool.name for tool in tools.tools],
            "results": [result.model_dump(mode="json", by_alias=True, exclude_none=True) for result in results],
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(run(json.loads(sys.argv[1])))))
