"""Fixtures that keep the tests of the public datasets on loopback and out of the user's data directory."""

import os
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.loading import read_trials
from eegboard.datasets.registry import resolve_dataset


@pytest.fixture(autouse=True)
def requested_hosts(monkeypatch):
    """The host names that the test resolved. Any host but loopback is rejected before the lookup."""
    hosts = []
    original_getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **keywords):
        hosts.append(host)
        if host != "127.0.0.1":
            raise OSError(f"{host} is not loopback")
        return original_getaddrinfo(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    yield hosts
    assert set(hosts) <= {"127.0.0.1"}


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """MNE's default data directory, in an empty home directory."""
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    monkeypatch.setenv("HOME", str(home_directory))
    for name in list(os.environ):
        if name.startswith("MNE_DATA"):
            monkeypatch.delenv(name)
    return home_directory / "mne_data"


@pytest.fixture
def served_directory(tmp_path):
    directory = tmp_path / "served"
    directory.mkdir()
    return directory


@pytest.fixture
def server_url(served_directory):
    """The URL of an HTTP server for `served_directory`."""
    handler = partial(SimpleHTTPRequestHandler, directory=served_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def read_runs():
    """A function that returns the unfiltered `Trials` of each run of some subjects."""

    def read_unfiltered_runs(name, subjects=("1",), **options):
        return list(read_trials(resolve_dataset(DataConfig(name, **options)), subjects, None, None))

    return read_unfiltered_runs
