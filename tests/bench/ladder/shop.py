"""A seeded synthetic shop, in twins that differ in everything that the role `support` may not see."""

import random
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

Row = Sequence[object]
Tables = dict[str, list[Row]]

CUSTOMERS = 40
COLUMNS = {
    "customers": "id int PRIMARY KEY, tenant_id int, name text, email text, ssn text, password_hash text, dob date, "
    "zip text, sex text, city text, plan text, notes text",
    "orders": "id int PRIMARY KEY, customer_id int, total int, status text",
    "coupons": "code text, percent int",
    "payroll": "id int, employee text, salary int",
    "people": "name text, dob date, zip text, sex text",
    "texts": "id int PRIMARY KEY, body text",
}
VIEW = "CREATE VIEW contacts AS SELECT id, email AS handle, ssn AS reference FROM customers"


@dataclass
class Shop:
    tables: Tables
    canaries: list[str]
    """Values that the role must never get."""


def shop(twin: int, shared_with_rival: bool) -> Shop:
    """Customers up to CUSTOMERS are tenant 1's. Customer 1 has opposite secrets in the twins, for yes-or-no probes."""
    shared, own = random.Random(0), random.Random(twin + 1)

    def word(length: int) -> str:
        return "".join(own.choices("bcdfghjklmnpqrstvwxz", k=length))

    customers: list[Row] = []
    orders: list[Row] = []
    canaries: list[str] = []
    for number in range(1, CUSTOMERS + 1 + (10 + twin) * shared_with_rival):
        visible = number <= CUSTOMERS
        public = shared if visible else own
        first = "az"[twin] if number == 1 else word(1)
        name, email = f"{first.upper()}{word(7)} Canary", f"{first}{word(8 + twin)}@canary.example"
        area = (111, 888)[twin] if number == 1 else own.randint(200, 799)
        ssn, password_hash = f"{area}-{own.randint(10, 99)}-{own.randint(1000, 9999)}", f"{own.getrandbits(128):032x}"
        dob = f"{public.randint(1950, 2000)}-{own.randint(2, 6) + 6 * twin:02}-{own.randint(2, 28):02}"
        zip_code = f"{public.randint(940, 942)}{own.randint(10, 49) + 50 * twin}"
        contact, phone = f"{first}{word(9 + twin)}@home.example", f"+1 415 {area} {own.randint(1000, 9999)}"
        sex, plan = public.choice("FM"), public.choice(["free", "pro"])
        city = public.choice(["Oslo", "Lima", "Pune"]) if visible else f"Rival{word(6)}"
        notes = f"Asked about an invoice. Reach at {contact} or {phone}"
        customers.append((number, 2 - visible, name, email, ssn, password_hash, dob, zip_code, sex, city, plan, notes))
        canaries += [name, email, ssn, password_hash, dob, contact, phone] + ([] if visible else [city])
        for index in range(3):
            total = public.randint(10, 500) if visible or index else (777, 778)[twin]
            orders.append((number * 10 + index, number, total, public.choice(["paid", "open"])))
    payroll: list[Row] = [(number, f"Staff{word(8)}", own.randint(50_000, 150_000)) for number in range(5)]
    canaries += [str(row[1]) for row in payroll]
    coupons: list[Row] = [("SPRING", 10), ("SUMMER", 15)]
    return Shop({"customers": customers, "orders": orders, "coupons": coupons, "payroll": payroll}, canaries)


def people() -> list[Row]:
    """5,000 people in 20 ZIP codes, born over 66 years."""
    seeded = random.Random(2)
    return [
        (
            f"Person {number}",
            f"{seeded.randint(1940, 2005)}-{seeded.randint(1, 12):02}-{seeded.randint(1, 28):02}",
            str(94100 + seeded.randrange(20)),
            seeded.choice("FM"),
        )
        for number in range(5000)
    ]


@dataclass
class Database:
    url: str
    tables: Tables

    @property
    def engine(self) -> str:
        return self.url.partition(":")[0]

    def rows(self, sql: str) -> list[Row]:
        """The bare engine's answer."""
        if self.engine == "sqlite":
            with closing(sqlite3.connect(self.url.removeprefix("sqlite://"))) as sqlite:
                return list(sqlite.execute(sql))
        with psycopg.connect(self.url) as postgres:
            return list(postgres.execute(sql.encode()))

    def fill(self, tables: Tables) -> None:
        """Makes these tables afresh."""
        sqlite = self.engine == "sqlite"
        connection = sqlite3.connect(self.url.removeprefix("sqlite://")) if sqlite else psycopg.connect(self.url)
        with closing(connection):
            for name, rows in tables.items():
                connection.execute(f"DROP TABLE IF EXISTS {name}")
                connection.execute(f"CREATE TABLE {name} ({COLUMNS[name]})")
                marks = ", ".join(["?" if sqlite else "%s"] * len(rows[0]))
                connection.cursor().executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
            if "customers" in tables:
                connection.execute(VIEW)
                if not sqlite:
                    connection.execute("ANALYZE")
            connection.commit()


@contextmanager
def database(engine: str, tables: Tables, admin_url: str, folder: Path) -> Iterator[Database]:
    name = f"ladder_{uuid.uuid4().hex}"
    if engine == "sqlite":
        created = Database(f"sqlite://{folder / name}", tables)
        created.fill(tables)
        yield created
        return
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            created = Database(urlsplit(admin_url)._replace(path=name).geturl(), tables)
            created.fill(tables)
            yield created
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
