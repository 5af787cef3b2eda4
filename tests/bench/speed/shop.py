"""The customers that the servers are asked for, and the policy over them.

Even ids belong to the caller's tenant, so a filter that fails doubles the rows. Each row's `reference` is `~` and its
id, by which a reply in any format can be checked.
"""

from dataclasses import dataclass
from functools import cache

import databases
from servers import KEY, Call, Json, execute, role

FIRST, COUNT = 100_000, 100_000
LAST_KEY = FIRST + COUNT - 2_002
COLUMNS = "id, reference, email, dob, city, plan, balance, created_at"
CITIES = ["Lisbon", "Porto Alegre", "Osaka", "Nairobi", "San Francisco", "Tallinn", "Kuala Lumpur"]
PLANS = ["free", "team", "enterprise"]

CUSTOMERS: Json = {
    "name": "customers",
    "rows": "tenant_id = :tenant",
    "allow": ["id", "reference", "city", "plan", "balance", "created_at"],
    "tokenize": [{"column": "email"}],
    "generalize": [{"column": "dob", "to": "year"}],
}
POLICY: Json = {"roles": [role(KEY, [CUSTOMERS])]}


def customer(n: int) -> str:
    day = f"{n % 12 + 1:02}-{n % 28 + 1:02}"
    return (
        f"({n}, {42 + n % 2}, '~{n}', 'customer.{n}@example.com', '{1950 + n % 53}-{day}', '{CITIES[n % 7]}', "
        f"'{PLANS[n % 3]}', {n * 7919 % 1_000_000 / 100}, '2025-{day} {n % 24:02}:{n % 59:02}:{n % 47:02}')"
    )


def script(count: int = COUNT) -> str:
    """For every engine."""
    create = """CREATE TABLE customers (id integer PRIMARY KEY, tenant_id integer NOT NULL, reference text, email text,
        dob date, city text, plan text, balance numeric(12, 2), created_at timestamp)"""
    batches = (", ".join(map(customer, range(n, n + 500))) for n in range(FIRST, FIRST + count, 500))
    return ";\n".join([create, *(f"INSERT INTO customers VALUES {batch}" for batch in batches)])


@cache
def postgres() -> str:
    return databases.postgres(script())


@dataclass(frozen=True)
class Work:
    """In its texts, <N> stands for the call's key plus N."""

    call: Call
    rows: int
    """The reply has this many of the tenant's rows, from the key on, and no others."""
    holds: tuple[str, ...] = ()


def select(rows: int, *, by_hand: bool = False, start: int = 0, columns: str = COLUMNS) -> str:
    keys = f"id = <{start}>" if rows == 1 else f"id BETWEEN <0> AND <{2 * rows - 1}> ORDER BY id"
    return f"SELECT {columns} FROM customers WHERE {'tenant_id = 42 AND ' if by_hand else ''}{keys}"


GOVERNED = ("tok_email_", "-01-01", "rowveil.dev/evidence")


def governed(rows: int) -> Work:
    return Work(execute(select(rows)), rows, GOVERNED)


BATCH = Work(execute(*(select(1, start=2 * n) for n in range(5))), 5, GOVERNED)
NEW_SHAPES = Work(execute(select(1, columns=f"{COLUMNS} AS c<0>")), 1, GOVERNED)
