"""Measures a worker against a large simulated estate. Exits with 1 if a target is missed."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.scale.estate import Estate, serving
from benchmarks.scale.quota import print_quota
from benchmarks.scale.worker import BURST, HOST_AT_ONCE, Bench, Cost
from fleetwarden.model.settings import Settings

MEASURES = "pass", "baseline", "linear", "batches", "requests", "burst"


class Run:
    def __init__(self, azurite: bool) -> None:
        self._azurite, self.missed = azurite, False

    def measure(self, estate: Estate, method: str, *arguments: object) -> Any:
        """With a new estate, store and worker."""
        with (
            serving(estate) as endpoint,
            TemporaryDirectory() as folder,
            self._store(folder) as state,
        ):
            (config := Path(folder, "fleet.yaml")).write_text(estate.fleet_file)
            bench = Bench(estate, Settings(str(config), state, endpoint=endpoint))
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                return process.submit(bench.run, method, *arguments).result()

    def say(self, figure: str, target: str = "", met: bool = True) -> None:
        self.missed |= not met
        print(figure + (f" ({target}: {'met' if met else 'MISSED'})" if target else ""), flush=True)

    @contextmanager
    def _store(self, folder: str) -> Iterator[str]:
        if not self._azurite:
            yield f"{folder}/state"
            return
        azurite = import_module("tests.parts.azurite")
        with azurite.running(folder) as port:
            yield azurite.new_container(port)


def report_pass(run: Run, estate: Estate) -> Cost:
    costs: list[Cost] = run.measure(estate, "passes", 2)
    first, steady = costs
    for name, cost in ("first pass", first), ("next pass", steady):
        figure = f"{cost.seconds:.1f} s, {cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB"
        met = cost.seconds < 45 and cost.megabytes < 500 and not cost.calls["429"]
        met &= cost.codes["steady"] == estate.pools
        outcome = f"{cost.calls['429']} throttled; {dict(cost.codes)}"
        run.say(f"{name}: {figure}; {outcome}", "all read, in 45 s and 500 MB, with no 429", met)
    each = steady.calls["GET"] / steady.codes["steady"]
    run.say(f"ARM calls for a quiet pool: {each:.2f}", "2.2", each <= 2.2)
    print_quota(estate, steady)
    return steady


def report_baseline(run: Run, estate: Estate, ours: Cost) -> None:
    theirs = run.measure(estate, "baseline")
    run.say(
        f"baseline: {theirs.seconds:.1f} s, {theirs.cpu:.1f} s of CPU, {theirs.megabytes:.0f} MB"
    )
    run.say(f"our CPU over its: {ours.cpu / theirs.cpu:.2f}", "0.25", ours.cpu <= theirs.cpu / 4)


def report_growth(run: Run, estate: Estate, whole: Cost) -> None:
    _, tenth = run.measure(replace(estate, pools=estate.pools // 10), "passes", 2)
    time, memory = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
    run.say(f"a tenth of the pools: {tenth.seconds:.1f} s, {tenth.megabytes:.0f} MB")
    figure = f"ten times the pools take {time:.1f} times as long, and {memory:.1f} times the memory"
    run.say(figure, "10", max(time, memory) <= 10)


def report_batches(run: Run, estate: Estate) -> None:
    cost = run.measure(estate, "batches")
    outcome = f"{cost.calls['GetVMScaleSet']} pools read, {cost.calls['429']} throttled"
    run.say(f"as batches: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB, {outcome}")


def report_requests(run: Run, estate: Estate) -> None:
    waits = run.measure(estate, "latencies")
    ours, at_most = ([1000 * each for each in column] for column in zip(*waits, strict=True))
    p95, with_queue = (quantiles(each, n=20, method="inclusive")[-1] for each in (ours, at_most))
    figure = f"median {median(ours):.0f} ms, longest {max(ours):.0f}, 95th percentile {p95:.0f}"
    run.say(f"request to write, {len(waits)} during a pass: {figure}", "250", p95 < 250)
    run.say(f"95th percentile with the simulator's own queue: {with_queue:.0f} ms")


def report_bursts(run: Run, estate: Estate) -> None:
    for at_once in HOST_AT_ONCE, BURST:
        cost, lost = run.measure(replace(estate, pools=1), "burst", at_once)
        writes, throttled = cost.calls["PATCH"], cost.calls["429"]
        figure = f"{cost.seconds:.0f} s, {lost} lost, {writes} writes, {throttled} throttled"
        run.say(
            f"{BURST} requests, {at_once} at once: {figure}", "no loss or 429", not lost + throttled
        )


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    for name in "pools", "instances", "subscriptions", "page":
        parser.add_argument(f"--{name}", type=int, default=getattr(Estate, name))
    parser.add_argument("--flexible", action="store_true")
    parser.add_argument("--no-health-in-list", action="store_false", dest="health_in_list")
    parser.add_argument("--azurite", action="store_true", help="keep state there, not in a folder")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    options = vars(parser.parse_args())
    run, only = Run(options.pop("azurite")), set(options.pop("only"))
    run.say(str(estate := Estate(**options)))
    if only & {"pass", "baseline", "linear"}:
        steady = report_pass(run, estate)
        if "baseline" in only:
            report_baseline(run, estate, steady)
        if "linear" in only:
            report_growth(run, estate, steady)
    if "batches" in only:
        report_batches(run, estate)
    if "requests" in only:
        report_requests(run, estate)
    if "burst" in only:
        report_bursts(run, estate)
    return run.missed


if __name__ == "__main__":
    sys.exit(main())
