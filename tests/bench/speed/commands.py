"""The commands whose work grows with the data: risk and audit verify."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import databases
import load
import servers
import shop
from processes import megabytes
from setting import Setting, built, table


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_megabytes: float


def timed(arguments: Sequence[str], folder: Path, url: str) -> Finished:
    # GNU time reports the command's own peak. A child of this process would inherit Python's.
    command = ["time", "-f", "%M", "-o", "peak", built("rowveil"), *arguments]
    start, environment = time.perf_counter(), {"PATH": os.environ["PATH"], "HOME": str(folder), "URL": url}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise AssertionError(f"rowveil {arguments[0]} failed: {done.stdout[-1000:]}{done.stderr[-1000:]}")
    return Finished(seconds, int((folder / "peak").read_text()) * 1024 / 1e6)


def risk(setting: Setting) -> None:
    """The risk command on 100,000 and a million rows."""

    def row(count: int) -> list[str | float]:
        url = databases.postgres(shop.script(count))
        servers.write_manifests(setting.scratch, shop.POLICY, {})
        done = timed(["risk", "-f", "manifests.yaml", "--attribute", "tenant=42"], setting.scratch, url)
        return [count, done.seconds, done.peak_megabytes]

    table("`risk`", ["Rows", "Seconds", "Peak memory, MB"], map(row, [1000] if setting.smoke else [10**5, 10**6]))


def audit(setting: Setting) -> None:
    """Makes a million calls, and verifies their audit trail."""
    url = shop.postgres()

    def rows(server: servers.HttpServer) -> Iterator[list[str | float]]:
        calls, deadline = 0, time.monotonic() + 1800
        for records in (max(1, setting.records // 10), setting.records):
            while calls < records and time.monotonic() < deadline:
                calls += load.over_http(server, shop.governed(1), setting.seconds).calls
            size = sum(path.stat().st_size for path in (server.folder / "state/audit").iterdir())
            done = timed(["audit", "verify", "--state", "state"], server.folder, url)
            yield [calls, size / 1e6, done.seconds, done.peak_megabytes, megabytes(server.pid)]

    with servers.rowveil(setting.scratch, url, shop.POLICY) as server:
        header = ["Calls", "Trail, MB", "Seconds", "Peak memory, MB", "The gateway's memory, MB"]
        table("`audit verify`", header, rows(server))
