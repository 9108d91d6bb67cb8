"""Joins a Ray cluster, or starts a private Ray that stays on this machine."""

import logging
import os
import shlex
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from actors.runtime import private
from actors.runtime.watchdog import watching
from rankwalk.display import Say
from rankwalk.errors import UserError
from rankwalk.folders import home, is_writable, spare_home, user_cache
from rankwalk.interrupts import uninterrupted

CONNECT_SECONDS = 5
MAX_SOCKET_BYTES = 103
"""The longest path of a Unix socket on macOS. Linux allows 107."""
SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
TOKEN = Path(".ray", "auth_token")


def cluster_address(address: str | None) -> str | None:
    """Where `ray.init` would connect to, or None if it would start a new Ray."""
    found = address or os.environ.get("RAY_ADDRESS") or private.running_cluster()
    return None if found == "local" else found


def is_private(address: str | None) -> bool:
    """Whether `ray_session` would start a Ray of its own."""
    return not ray.is_initialized() and cluster_address(address) is None


def is_client(address: str | None) -> bool:
    """Whether `ray_session` would leave this process outside the cluster, as ray:// does."""
    if ray.is_initialized():
        return bool(ray.util.client.ray.is_connected())  # type: ignore[no-untyped-call]
    return str(cluster_address(address)).startswith("ray://")


@contextmanager
def ray_session(address: str | None, say: Say, dashboard: bool = True) -> Iterator[None]:
    """Be connected to Ray inside the block. A connection that the caller made is left as it is."""
    with ExitStack() as stack:
        # A Ray that is interrupted while it connects can crash the process.
        with uninterrupted(), private.signals_left_to_us():
            if is_private(address):
                token_command = stack.enter_context(_token())
                stack.enter_context(_loopback_settings())
                stack.enter_context(_short_folder("RAY_TMPDIR", private.temp_folder()))
                stack.enter_context(_short_folder("TMPDIR", tempfile.gettempdir()))
                mark = stack.enter_context(watching())
                stack.callback(ray.shutdown)
                with environment(mark), nullcontext() if dashboard else private.no_dashboard():
                    url = _start(dashboard)
                if url:
                    say(f"Dashboard: http://{url} (for its token: {token_command})")
            elif not ray.is_initialized():
                stack.callback(ray.shutdown)
                _join(str(cluster_address(address)), say)
        yield


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables inside the block."""
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)


def usable_cpus() -> int:
    """The CPUs that this process may use, by its affinity mask and by a container's quota."""
    cpus = max(1, private.detected_cpus())
    return min(cpus, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cpus


def _start(dashboard: bool) -> str | None:
    """Returns the dashboard's address."""
    context = ray.init(
        address="local",
        num_cpus=usable_cpus(),
        include_dashboard=dashboard,
        dashboard_host="127.0.0.1",
        logging_level=logging.ERROR,
    )
    return context.dashboard_url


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
def _token() -> Iterator[str]:
    """See that there is a token, and that Ray's processes find it. Yields the command to print it.

    Unless the user gave one, it is in the home, or in a spare one if that is read-only.
    """
    command = shlex.join([str(Path(sys.executable).with_name("ray")), "get-auth-token"])
    folder, place = home(), {}
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        if not (os.access(folder / TOKEN, os.R_OK) or is_writable(folder)):
            folder = spare_home()
            command = f"HOME={shlex.quote(str(folder))} {command}"
        place = {"RAY_AUTH_TOKEN_PATH": str(folder / TOKEN)}
    try:
        with environment({"HOME": str(folder)}):
            private.ensure_token()
    except RuntimeError as error:
        raise UserError(f"{error}: set RAY_AUTH_TOKEN to a secret of your own") from None
    with environment(place):
        yield command


@contextmanager
def _loopback_settings() -> Iterator[None]:
    """Keep a Ray that starts inside the block on loopback.

    Ray binds to the machine's network address unless clusters are switched off. And even with
    usage statistics off, it asks cloud metadata addresses where it runs, unless
    ~/ray_bootstrap_config.yaml exists. So its processes get a home of their own that has this
    file, and are told where the user's packages and caches really are.
    """
    with tempfile.TemporaryDirectory(prefix="rankwalk-ray-") as own_home:
        Path(own_home, "ray_bootstrap_config.yaml").write_text("{}\n")
        settings = {
            "PYTHONUSERBASE": site.getuserbase(),
            "XDG_CACHE_HOME": str(user_cache()),
            "HOME": own_home,
            "RAY_USAGE_STATS_ENABLED": "0",
            private.CLUSTERS_VARIABLE: "0",
        }
        with environment(settings), private.clusters_off():
            yield


@contextmanager
def _short_folder(variable: str, chosen: str) -> Iterator[None]:
    """Name a temporary folder in `variable`, by a short link if its path leaves sockets no room."""
    folder = Path(chosen if is_writable(Path(chosen)) else tempfile.gettempdir()).absolute()
    with ExitStack() as stack:
        if len(os.fsencode(f"{folder}{private.LONGEST_SOCKET}")) > MAX_SOCKET_BYTES:
            short = next((name for name in SHORT_FOLDERS if os.access(name, os.W_OK)), None)
            if short is None:
                raise UserError(f"{folder} is too long a path for Ray: set a shorter {variable}")
            link = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=short)), "t")
            link.symlink_to(folder)
            folder = link
        stack.enter_context(environment({variable: str(folder)}))
        yield
