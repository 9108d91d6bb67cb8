"""Every use of a name that Ray does not make public. Check each before moving Ray's pin."""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ray import _raylet
from ray._common.utils import get_default_system_temp_dir
from ray._private import node, ray_constants, services, utils
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

CLUSTERS_VARIABLE = ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR
"""At 0, Ray's processes bind to loopback."""
LONGEST_SOCKET = "/ray/session_2000-01-01_00-00-00_000000_4194304/sockets/dash_TaskEventsHead"
"""The most that Ray adds to `temp_folder` for the path of a socket."""

_set_title = _raylet.setproctitle  # type: ignore[attr-defined]


def running_cluster() -> str | None:
    """The address of a cluster that `ray start` began on this machine."""
    address: str | None = services.find_bootstrap_address(None)
    return address


def temp_folder() -> str:
    """The folder under which a new Ray would keep its logs and sockets."""
    return str(get_default_system_temp_dir())  # type: ignore[no-untyped-call]


def detected_cpus() -> int:
    """The machine's CPUs, or a container's quota. Ray does not look at the affinity mask."""
    return int(utils.get_num_cpus(override_docker_cpu_warning=True))


def ensure_token() -> None:
    """Load Ray's token, or write a new one under HOME. Raises RuntimeError if it cannot."""
    ensure_token_if_auth_enabled()


def pin_title(title: str) -> None:
    """Set this process's title, and keep Ray from putting its own back after every call."""
    _raylet.setproctitle = lambda _: None  # type: ignore[attr-defined]
    _set_title(title)


def clusters_off() -> AbstractContextManager[None]:
    """`CLUSTERS_VARIABLE` at 0 for this process, which read it when it imported Ray."""
    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


@contextmanager
def no_dashboard() -> Iterator[None]:
    """Even without a dashboard, Ray starts its process, for usage statistics, and waits for that.
    It also starts an autoscaler, whose reports only the dashboard shows."""
    with (
        _replaced(node.Node, "start_api_server", lambda *_, **__: None),
        _replaced(node.Node, "start_monitor", lambda *_, **__: None),
    ):
        yield


@contextmanager
def signals_left_to_us() -> Iterator[None]:
    """Keep `ray.init` from handling SIGTERM, and its processes from hearing what ours is sent.

    Its handlers print a stack and exit with status 15. And `timeout` signals a whole process
    group, which would end Ray under a run that still has to save.
    """
    apart = functools.partial(services.ConsolePopen, process_group=0)
    with (
        _replaced(utils, "set_sigterm_handler", lambda _: None),
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        _replaced(services, "ConsolePopen", apart),
    ):
        yield


@contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
