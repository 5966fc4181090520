import pytest
from tests.training.toy import write_data


@pytest.fixture
def toy_data():
    write_data()
