import pytest
from tests.training.toy import train_toy_model


@pytest.mark.usefixtures("toy_data")
def test_loader_workers_do_not_change_the_weights(monkeypatch):
    expected = train_toy_model("a", "spa", holdout="empty", epochs=1)
    monkeypatch.setattr("relvqa.training.loader.get_worker_count", lambda device: 1)
    assert train_toy_model("b", "spa", holdout="empty", epochs=1) == expected
