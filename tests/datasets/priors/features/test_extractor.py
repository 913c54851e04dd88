from dataclasses import dataclass, field

import pytest

from eegboard.datasets.priors.features.checkpoint import Checkpoint
from eegboard.datasets.priors.features.extractor import Extractor, run_extractor
from eegboard.datasets.priors.features.items import Item


@dataclass
class CodePointExtractor(Extractor):
    """Each character is an input. A batch that contains "!" is interrupted."""

    calls: list = field(default_factory=list)
    library_name = "numpy"

    def load_model(self, device):
        self.calls.append("load")

    def prepare_inputs(self, item):
        return item.source

    def process_batch(self, inputs):
        if "!" in inputs:
            raise KeyboardInterrupt
        self.calls.append("".join(inputs))
        return map(ord, inputs)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path))


def record_calls(*texts, revision="1"):
    extractor = CodePointExtractor(Checkpoint("code points", revision))
    item_results = run_extractor(extractor, [Item("class", text, text, text) for text in texts], batch_size=3)
    assert ["".join(map(chr, code_points)) for code_points in item_results] == list(texts)
    return extractor.calls


def test_interrupted_run_resumes_with_batches_across_items():
    with pytest.raises(KeyboardInterrupt):
        record_calls("a", "bc", "defg", "!")
    assert record_calls("a", "bc", "defg", "h", "h") == ["load", "def", "gh"]
    assert record_calls("h", "a") == []


def test_truncated_cache_file_or_new_revision_is_recomputed(tmp_path):
    record_calls("a")
    (cache_path,) = tmp_path.rglob("*.npy")
    cache_path.write_bytes(cache_path.read_bytes()[:-1])
    assert record_calls("a") == ["load", "a"]
    assert record_calls("a", revision="2") == ["load", "a"]
