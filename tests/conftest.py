import os
import shutil
import socket
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that no core is left with one of them at the end."""
    slow = ("test_browser.py", "test_notebooks.py", "test_pages.py", "test_docs.py")
    items.sort(key=lambda item: item.path.name not in slow)


def require(present, reason):
    """Skip on a user's machine, but fail in CI, where every test must run."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _private_cache_and_no_network(tmp_path_factory):
    connect, run_folder = socket.socket.connect, tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers of one run share their results
        run_folder = run_folder.parent

    def loopback_only(self, address):
        assert not isinstance(address, tuple) or address[0] in ("127.0.0.1", "::1", "localhost")
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONH_CACHE", str(run_folder / "cache"))
        patch.setattr(socket.socket, "connect", loopback_only)
        yield


@pytest.fixture(autouse=True)
def _own_environment():
    """`onh lab` sets variables for its notebooks, and they must not reach the next test."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def real_data():
    require(SHARED.is_dir(), "the real data is not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "no chromium on PATH")
    return path
