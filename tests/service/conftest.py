"""Every HTTP test runs against real processes: the embedded form or, with TEST_CLUSTER=1, the cluster form."""

import os

import pytest

from tests.service.servers import Embedded

CLUSTER = bool(os.environ.get("TEST_CLUSTER"))
# Kernels load on first use, so that a test pays only for those that it needs.
DEFAULTS = {"workers": 1, "warm_up": False, "drain_seconds": 0}


@pytest.fixture(scope="session")
def backends():
    """PostgreSQL and S3, which all the clusters of a run share."""
    if not CLUSTER:
        pytest.skip("set TEST_CLUSTER=1 to test the cluster form")
    from tests.service.cluster import Backends

    with Backends() as running:
        yield running


@pytest.fixture(scope="session")
def deployment(request, tmp_path_factory):
    """`with deployment(**settings) as server` starts a service of the form under test."""

    def make(**settings):
        folder = tmp_path_factory.mktemp("service")
        if not CLUSTER:
            return Embedded(folder, **DEFAULTS | settings)
        from tests.service.cluster import Cluster

        return Cluster(folder, request.getfixturevalue("backends"), **DEFAULTS | settings)

    return make


@pytest.fixture(scope="session")
def server(deployment):
    """One service without keys, shared by every test that does it no harm."""
    with deployment() as running:
        yield running


@pytest.fixture(scope="session")
def server_url(server):
    return server.url


@pytest.fixture(scope="session")
def http(server):
    with server.client() as client:
        yield client
