"""Databases on the servers that tests/bench/run started. They go when the servers do."""

import gzip
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4


def postgres_program(name: str) -> str:
    return str(Path(os.environ["ROWVEIL_TEST_POSTGRES_BIN"], name))


def psql(url: str, script: str) -> None:
    command = [postgres_program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=script, text=True, stdout=subprocess.DEVNULL, check=True)


def postgres(script: str) -> str:
    """The URL of a new database in which `script` has run."""
    admin, name = os.environ["ROWVEIL_TEST_POSTGRES"], f"bench_{uuid4().hex}"
    psql(admin, f"CREATE DATABASE {name}")
    url = urlsplit(admin)._replace(path=name).geturl()
    psql(url, f"SET client_min_messages = error;\n{script};\nVACUUM ANALYZE")
    return url


def mysql(server: str, script: str) -> str:
    """`server` is MariaDB or MySQL."""
    admin, name = urlsplit(os.environ[f"ROWVEIL_TEST_{server.upper()}"]), f"bench_{uuid4().hex}"
    command = ["mariadb", "--no-defaults", f"-h{admin.hostname}", f"-P{admin.port}", f"-u{admin.username}"]
    script = f"CREATE DATABASE {name}; USE {name};\n{script}"
    subprocess.run([*command, f"-p{admin.password}"], input=script, text=True, check=True)
    return admin._replace(path=name).geturl()


def sqlite(script: str, folder: Path) -> str:
    path = folder / f"{uuid4().hex}.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"BEGIN; {script}; COMMIT")
    return f"sqlite://{path}"


def server_pid(name: str) -> int:
    return int(Path(os.environ["ROWVEIL_TEST_SERVERS"], name, "pid").read_text())


def dump(corpus: Path, database: str) -> str:
    """A corpus keeps `postgres.sql[.gz]` in its own folder, or in one for each database."""
    path = next(path for folder in (corpus / database, corpus) for path in folder.glob("postgres.sql*"))
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
