import pytest

pytest.register_assert_rewrite("tests.web.v0.sdk")

from tests.support.served import Site  # noqa: E402
from tests.web.v0.sdk import Api  # noqa: E402


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """One server for all of these tests, which keep apart by using accounts of their own."""
    site = Site(tmp_path_factory.mktemp("api") / "home").start()
    api = Api(site)
    with api.http:
        yield api
    site.stop()
    assert "Traceback" not in site.log, site.log


@pytest.fixture
def own_api(served):
    """A server of the test's own, with the accounts alice and bob."""
    api = Api(served)
    with api.http:
        yield api


@pytest.fixture
def alice(api):
    return api.person()


@pytest.fixture
def bob(api):
    return api.person()


@pytest.fixture
def carol(api):
    return api.person()
