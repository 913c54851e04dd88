"""The files and the declared dependencies of a submission."""

from pathlib import Path

import pytest

from eegboard import InputError
from eegboard.benchmark.submission.source import read_source, read_submitted_source

HEADER = (
    '# /// script\n# dependencies = [\n#   "numpy>=2", "eegboard",\n#   "absent; python_version<\'3\'",\n# ]\n# ///\n'
)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_script_header_declares_dependencies(tmp_path, encoding, newline):
    (tmp_path / "method.py").write_text(HEADER, encoding=encoding, newline=newline)
    assert list(read_source(tmp_path / "method.py").get_dependency_versions()) == ["numpy"]


@pytest.mark.parametrize("dependencies", ['["--index-url=x"]', '"numpy"', "[numpy]"])
def test_invalid_dependencies_are_refused(tmp_path, dependencies):
    (tmp_path / "method.py").write_text(f"# /// script\n# dependencies = {dependencies}\n# ///\n")
    with pytest.raises(InputError, match="invalid list of dependencies"):
        read_source(tmp_path / "method.py").get_dependency_versions()


def test_file_takes_dependencies_from_its_project_but_not_from_boards_repository(tmp_path):
    (tmp_path / "decoder.py").write_text("")
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["scipy"]\n')
    source = read_submitted_source(tmp_path / "decoder.py", Path("leaderboard"))
    assert (source.entry_file, list(source.get_dependency_versions())) == ("decoder/decoder.py", ["scipy"])
    assert read_submitted_source(tmp_path / "decoder.py", tmp_path / "leaderboard").entry_file == "decoder.py"


def test_directory_hash_covers_each_file_except_caches(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    hashes = []
    for name in ("method.py", "__pycache__/method.pyc", "weights.npy"):
        (tmp_path / name).write_text("")
        hashes.append(read_source(tmp_path).source_hash)
    assert hashes[0] == hashes[1] != hashes[2]
