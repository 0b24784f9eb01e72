"""What a worker must have in common with the client: library versions and plugins."""

from __future__ import annotations

import importlib
import platform
import shutil
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import Client, Worker

from balanceflow import memory
from balanceflow.errors import ClusterError
from balanceflow.recipe.plan import Plan
from balanceflow.registry.plugins import Plugin, installed_offers

_SHARED = ("python", "balanceflow", "distributed", "numpy", "pandas", "pyarrow")
_checked: deque[str] = deque(maxlen=16)


@dataclass(frozen=True)
class Environment:
    token: str
    """New for each run, so that a worker is checked again after it has changed."""
    versions: Mapping[str, str | None]
    installed: tuple[Plugin, ...]
    """Plugins given as files need no check, since their functions travel with the tasks."""

    @classmethod
    def of(cls, plan: Plan, comparing: bool) -> Environment:
        names = (*_SHARED, "sklearn") if comparing else _SHARED
        installed = tuple(plugin for plugin in plan.plugins if plugin.file is None)
        return cls(uuid.uuid4().hex, {name: _version(name) for name in names}, installed)


class Resources(NamedTuple):
    address: str
    threads: int
    memory: int
    disk: int


def checked_workers(client: Client, environment: Environment, timeout: float) -> list[Resources]:
    try:
        client.wait_for_workers(1, timeout)
    except TimeoutError:
        raise ClusterError(
            f"The cluster at {client.scheduler.address} has no workers.",
            f"Start some with `dask worker {client.scheduler.address}`.",
        ) from None

    def version() -> str | None:  # nested, so that it is pickled whole
        try:
            import balanceflow
        except ImportError:
            return None
        return balanceflow.__version__

    # Each question needs only what the one before has shown the workers to have.
    about: Any = client.get_versions()
    for address, found in about["workers"].items():
        _require_version(environment, "python", found["packages"]["python"], address)
    for address, found in client.run(version, on_error="ignore").items():
        _require_version(environment, "balanceflow", found, address)
    answers = client.run(_inspect, environment, on_error="return").values()
    # A worker that has just died is no reason to stop.
    alive = [answer for answer in answers if not isinstance(answer, OSError)]
    for answer in alive or answers:
        if isinstance(answer, BaseException):
            raise answer
    return alive


def require_same(environment: Environment, worker: str) -> None:
    """Run on a worker, before each task: workers may join at any time."""
    if environment.token not in _checked:
        for name in environment.versions:
            _require_version(environment, name, _version(name), worker)
        for plugin in environment.installed:
            _require_installed(plugin, f"The worker at {worker}")
        _checked.append(environment.token)


def _inspect(environment: Environment, dask_worker: Worker) -> Resources:
    require_same(environment, dask_worker.address)
    limit = dask_worker.memory_manager.memory_limit or memory.capacity()
    disk = shutil.disk_usage(dask_worker.local_directory).free
    return Resources(dask_worker.address, dask_worker.state.nthreads, limit, disk)


def _require_version(environment: Environment, name: str, found: str | None, worker: str) -> None:
    wanted = environment.versions[name]
    if name == "python" and found and wanted:
        # Functions travel as bytecode, which changes only between minor versions.
        wanted, found = (".".join(each.split(".")[:2]) for each in (wanted, found))
    if found != wanted:
        raise ClusterError(
            f"The worker at {worker} {f'runs {name} {found}' if found else f'lacks {name}'}, "
            f"and this machine has version {wanted}.",
            "Install the same versions on every worker as here, and restart the workers.",
        )


def _version(name: str) -> str | None:
    if name == "python":
        return platform.python_version()
    try:
        return str(importlib.import_module(name).__version__)
    except ImportError:
        return None


def _require_installed(plugin: Plugin, who: str) -> None:
    importlib.invalidate_caches()
    offers = [offer for offer in installed_offers() if offer.plugin.prefix == plugin.prefix]
    fix = f"Install {plugin.origin} on every worker, and restart the workers."
    if not offers:
        raise ClusterError(f"{who} lacks the plugin `{plugin.prefix}`.", fix)
    if offers[0].plugin != plugin:
        raise ClusterError(
            f"{who} has the plugin `{plugin.prefix}` from {offers[0].plugin.origin}, "
            f"and this machine from {plugin.origin}.",
            fix,
        )
    try:
        offers[0].load()
    except (Exception, SystemExit) as error:
        raise ClusterError(
            f"{who} could not load the plugin `{plugin.prefix}`: {type(error).__name__}: {error}",
            "Install what the plugin imports on every worker.",
        ) from error
