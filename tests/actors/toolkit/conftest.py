import pytest

from tests.actors.toolkit.mcp_support import features_server


@pytest.fixture
def features(way, monkeypatch):
    with features_server(way, monkeypatch) as make:
        yield make
