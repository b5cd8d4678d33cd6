import pytest

from tests.web.page import browsing


@pytest.fixture(scope="module")
def relayed(tmp_path_factory):
    """One running server with a relay for a whole module."""
    with browsing.relayed_site(tmp_path_factory.mktemp("page")) as site:
        yield site.start()
