import pytest

from .support import website


@pytest.fixture
def site():
    with website() as site:
        yield site
