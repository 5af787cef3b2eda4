"""One release and one database serve all tests. Each test has namespaces of its own."""

from collections.abc import Callable, Iterator
from itertools import count

import pytest
from agent import admin
from cluster import Database, Namespace, eventually, install_chart, kubectl, policy, secret, start_database, tool

NUMBERS = count(1)


@pytest.fixture(scope="session", autouse=True)
def release() -> None:
    install_chart()


@pytest.fixture(scope="session")
def database() -> Iterator[Database]:
    with start_database() as started:
        yield started


@pytest.fixture
def new_namespace(database: Database) -> Iterator[Callable[..., Namespace]]:
    """Makes namespaces that hold the Secret shop-db."""
    made: list[str] = []

    def make(name: str | None = None) -> Namespace:
        namespace = Namespace(name or f"team-{next(NUMBERS)}").create()
        made.append(namespace.name)
        namespace.apply(secret("shop-db", url=database.url))
        return namespace

    yield make
    for name in made:
        # A namespace takes some seconds to start emptying, and its pods would slow the next test.
        kubectl("--namespace", name, "delete", "databasetools", "--all", "--wait=false")
        kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")


@pytest.fixture
def namespace(new_namespace: Callable[..., Namespace]) -> Namespace:
    return new_namespace()


@pytest.fixture
def shop(namespace: Namespace) -> Namespace:
    """A namespace whose tool `shop` is served by two pods."""
    namespace.apply(tool(), policy())
    eventually(lambda: namespace.get("deployment/rowveil"))
    namespace.rolled_out()
    eventually(lambda: all('"shop":null' in admin(pod, "/report")[1] for pod in namespace.pods()))
    namespace.wait("databasetool/shop", "Serving")
    return namespace


@pytest.fixture
def reinstall() -> Iterator[None]:
    """For tests that change the release."""
    yield
    install_chart()
