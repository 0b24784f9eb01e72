"""Connects to a scheduler, and checks its workers before any work is sent."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask
from dask.utils import parse_timedelta
from distributed import Client, Security
from distributed.versions import VersionMismatchWarning

from balanceflow import progress
from balanceflow.distributed.cluster import Cluster, explained
from balanceflow.distributed.compatibility import Environment, checked_workers
from balanceflow.errors import ClusterError, RecipeError
from balanceflow.recipe.plan import Plan

_ADDRESS = re.compile(r"inproc://.+|((tcp|tls|wss?|ucxx?)://)?[^/\s]+:\d{1,5}/?")


@contextmanager
def connected(
    address: str, security: Security | None, plan: Plan, comparing: bool
) -> Iterator[Cluster]:
    """Without `security`, any credentials come from Dask's configuration."""
    if not _ADDRESS.fullmatch(address):
        raise RecipeError(
            f"{address!r} is not the address of a Dask scheduler.",
            "Give one such as tcp://HOST:8786 (not the dashboard's), or `local` to start one.",
        )
    environment = Environment.of(plan, comparing)
    timeout = parse_timedelta(dask.config.get("balanceflow.connect-timeout", "5s"))
    with _quietly():
        client = _client(address.rstrip("/"), security, timeout)
        try:
            with progress.task("Checking the workers"), explained():
                resources = checked_workers(client, environment, 2 * timeout)
            cluster = Cluster(client, environment, resources)
            try:
                yield cluster
            finally:
                cluster.is_open = False
        finally:
            with suppress(OSError):
                client.close(timeout=timeout)


def _client(address: str, security: Security | None, timeout: float) -> Client:
    try:
        with progress.task(f"Connecting to {address}"):
            return Client(
                address,
                security=security,
                timeout=timeout,
                set_as_default=False,
                name="balanceflow",
            )
    except Exception as error:
        reason = "" if isinstance(error, OSError) else f" ({type(error).__name__}: {error})"
        raise ClusterError(
            f"No Dask scheduler could be reached at {address} within {timeout:g} seconds{reason}.",
            "Check the address, any TLS keys and that the scheduler runs, or use `--dask local`.",
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Whatever Dask would log or warn about here either does no harm or becomes our own error."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
