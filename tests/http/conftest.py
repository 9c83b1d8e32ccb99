"""Fixtures for tests against the real binary, which $FACTORD names."""

import contextlib
import signal

import pytest
from harness import ROOT, Server


@pytest.fixture(scope="session")
def server():
    """The server that tests share. Its exit status is checked at the end."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    """A connection to the shared server: `client.create(model)` gives a graph with a fresh name."""
    return server.client()


@pytest.fixture(autouse=True)
def fresh_connection(request):
    """Keeps a test that broke the shared connection from failing the next."""
    if "client" in request.fixturenames:
        request.getfixturevalue("client").close()


@pytest.fixture
def start_server():
    """Starts servers for this test alone, taking the arguments of `Server`."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))


@pytest.fixture(scope="session")
def shared():
    """The folder of data sets and conformance cases that may lie beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def time_limit():
    """Fails a test that hangs, so that the others still run."""

    def give_up(*_):
        pytest.fail("the test was still running after five minutes")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(300)
    yield
    signal.alarm(0)
