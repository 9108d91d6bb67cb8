"""Joins a Ray cluster, or starts a private Ray that stays on this machine."""

import logging
import os
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray.exceptions import AuthenticationError

from actors.protocols import Say
from actors.watchdog import descendants, watching
from rankwalk.errors import UserError

CONNECT_SECONDS = 5


def cluster_address(address: str | None) -> str | None:
    """Where `ray.init` would connect to, or None if it would start a new Ray."""
    found = address or os.environ.get("RAY_ADDRESS") or services.find_bootstrap_address(None)
    return None if found == "local" else found


def is_private(address: str | None) -> bool:
    """Whether `ray_session` would start a Ray of its own."""
    return not ray.is_initialized() and cluster_address(address) is None


@contextmanager
def ray_session(address: str | None, say: Say, dashboard: bool = True) -> Iterator[None]:
    """Be connected to Ray inside the block. A connection that the caller made is left as it is."""
    with ExitStack() as stack:
        if is_private(address):
            stack.enter_context(_loopback_settings())
            last = stack.enter_context(ExitStack())  # unwinds after Ray's own shutdown
            stack.callback(ray.shutdown)
            others = descendants()
            _start(say, dashboard)
            last.enter_context(watching(descendants() - others))
        elif not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(str(cluster_address(address)), say)
        yield


def _start(say: Say, dashboard: bool) -> None:
    context = ray.init(
        address="local",
        include_dashboard=dashboard,
        dashboard_host="127.0.0.1",
        logging_level=logging.ERROR,
    )
    if context.dashboard_url:
        command = Path(sys.executable).with_name("ray")
        say(f"Dashboard: http://{context.dashboard_url} (for its token: {command} get-auth-token)")


def _join(address: str, say: Say) -> None:
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            url = urlsplit(address if "://" in address else f"//{address}")
            if url.scheme not in ("", "ray") or not url.hostname or not url.port:
                raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        context = ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, AuthenticationError) as error:
        raise UserError(
            f"cannot join the Ray cluster at {address}: {error}\n"
            "For a private Ray on this machine, use --address local."
        ) from None
    dashboard = f"; dashboard: http://{context.dashboard_url}" if context.dashboard_url else ""
    say(f"Joined the Ray cluster at {address}{dashboard}")


@contextmanager
def _loopback_settings() -> Iterator[None]:
    """Keep a Ray that starts inside the block on loopback.

    Ray binds to the machine's network address unless clusters are switched off. And even with
    usage statistics off, it asks cloud metadata addresses where it runs, unless
    ~/ray_bootstrap_config.yaml exists. So its processes get a home of their own that has this
    file, and are told where the user's token, packages and caches really are.
    """
    try:
        ensure_token_if_auth_enabled()
    except RuntimeError as error:
        raise UserError(f"{error}: set RAY_AUTH_TOKEN to a secret of your own") from None
    kept = {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": str(Path.home() / ".cache")}
    if "RAY_AUTH_TOKEN" not in os.environ:
        kept["RAY_AUTH_TOKEN_PATH"] = str(Path.home() / ".ray" / "auth_token")
    with tempfile.TemporaryDirectory(prefix="rankwalk-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        forced = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        }
        with (
            mock.patch.dict(os.environ, {**kept, **os.environ, **forced}),
            # This process read that switch when it imported Ray.
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        ):
            yield
