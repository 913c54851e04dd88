"""The export of a git revision."""

from pathlib import Path

from eegboard.benchmark.regression.revision import export_revision


def test_export_has_tracked_files_and_untracked_data_but_no_untracked_code(project, tmp_path):
    (tmp_path / "recordings").mkdir()
    (tmp_path / "recordings" / "a.edf").write_text("external")
    Path("linked").symlink_to("../recordings")
    project.write(".gitattributes", "features.py export-ignore\n")
    project.write(".gitignore", "data/\nenvironment/\n")
    project.commit()
    committed_source = Path("features.py").read_text()
    for name in ("features.py", "new.py", "new.yml", "data/sub-1/a.edf", "data/load.py", "environment/pyvenv.cfg"):
        project.write(name, "modified")
    export = export_revision("HEAD", tmp_path / "export", [Path("new.yml")])
    directory = export.export_directory
    assert (directory / "features.py").read_text() == committed_source
    assert (directory / "linked" / "a.edf").read_text() == "external"
    assert [path.name for path in (directory / "data").rglob("*.*")] == ["a.edf"]
    assert not any((directory / name).exists() for name in ("new.py", "new.yml", "environment", ".git"))
    paths = [str(Path("nearest.py").absolute()), "../recordings", "data", 3]
    assert export.translate_value(paths) == [str(directory / "nearest.py"), str(tmp_path / "recordings"), "data", 3]
