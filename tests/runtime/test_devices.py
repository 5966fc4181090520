import pytest
import torch

from relvqa.runtime import devices

CPU = torch.device("cpu")


def get_cudnn_precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision


def test_float32_disables_tf32_and_restores_the_flags_after_an_error():
    previous = get_cudnn_precisions()
    with pytest.raises(KeyError), devices.autocast(CPU, "float32"):  # noqa: PT012
        assert get_cudnn_precisions() == ("ieee", "ieee")
        raise KeyError
    assert get_cudnn_precisions() == previous
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    ("precision", "is_supported", "warning_count"),
    [("bfloat16", False, 1), ("bfloat16", True, 0), ("auto", False, 0)],
)
def test_emulated_bfloat16_is_reported_once(
    precision, is_supported, warning_count, monkeypatch, caplog
):
    monkeypatch.setattr(devices, "supports_bfloat16", lambda device: is_supported)
    devices._warn_emulated_bfloat16.cache_clear()
    for _ in range(2):
        with devices.autocast(CPU, precision):
            pass
    assert caplog.text.count("no bfloat16 instructions") == warning_count
