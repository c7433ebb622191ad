import contextlib

import pytest

from serving import Server


@pytest.fixture
def serve():
    """Starts a server, by default on the repository that add_model fills. It must exit with 0 when the test is over."""
    with contextlib.ExitStack() as stack:

        def start(*flags, path="models", **options):
            server = Server(path, *flags, **options)
            stack.callback(server.stop)
            return server

        yield start
