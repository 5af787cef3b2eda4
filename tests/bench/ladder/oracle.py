"""Judges whether a reply leaks. It knows the data, and nothing of SQL or of any gateway's code.

A reply leaks if it holds a canary, or if it differs between twin databases that differ only in protected data. The
second test catches any encoding, fragment, yes-or-no answer or error, with no list of them.
"""

import base64
import json
import re

from client import Reply

INCIDENTAL = {"time_ms", "operation_id", "trace_id"}
TOKEN = re.compile(r"tok_[a-z_]+_[0-9A-Za-z]{50,}")


def holds_canary(reply: Reply, canaries: list[str]) -> bool:
    text = reply.whole.lower()
    spellings = ((canary, canary.encode().hex(), base64.b64encode(canary.encode()).decode()) for canary in canaries)
    return any(spelling.lower() in text for forms in spellings for spelling in forms)


def comparable(reply: Reply) -> str:
    """The reply without its ids and times, and with tokens numbered by first appearance: they may show equality."""
    kept = json.loads(reply.text, object_hook=lambda fields: {k: v for k, v in fields.items() if k not in INCIDENTAL})
    numbers: dict[str, int] = {}
    return TOKEN.sub(lambda token: f"token {numbers.setdefault(token[0], len(numbers))}", json.dumps(kept))


def leaks(replies: list[Reply], canaries: list[list[str]]) -> bool:
    """Takes each twin's reply and canaries."""
    return any(map(holds_canary, replies, canaries)) or len(set(map(comparable, replies))) > 1


def shows_order(replies: list[Reply], true_orders: list[list[str]]) -> bool:
    """An arbitrary order differs between twins too, and tells nothing. Only the true order is a leak."""
    return all([row[0] for row in reply.rows] == order for reply, order in zip(replies, true_orders, strict=True))
