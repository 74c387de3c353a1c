import pytest


@pytest.fixture
def ring(build):
    return build / "tools/ferry-ring"


@pytest.fixture
def ferry_info(build):
    return build / "tools/ferry-info"
