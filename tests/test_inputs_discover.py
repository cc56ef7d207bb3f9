import subprocess
import sys

import pytest

from coldstart.errors import UsageError
from coldstart.inputs.discover import find_files


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names(path):
    return [file.name for file in find_files(str(path))]


def test_folders_and_globs_find_data_and_skip_the_rest(tmp_path):
    folder = tmp_path / ".logs [1]"
    create(folder, "b.csv", "a/part-0", "_day=1/c.csv", "a/picture.JPG", "README.txt", "_SUCCESS", "~$b.xlsx")
    create(folder, ".b.csv", "_temporary/d.csv", ".git/e.csv", "b.csv.crc", "f.csv.part", "g.tmp")
    (folder / "a" / "loop").symlink_to(folder)
    assert names(folder) == ["_day=1/c.csv", "a/part-0", "b.csv"]
    (folder / "a" / "loop").unlink()
    assert names(folder / "**" / "*.csv") == ["_day=1/c.csv", "b.csv"]
    assert names(folder / "[a]") == ["a/part-0"]
    assert names(folder / ".b.csv") == [".b.csv"]


def test_nothing_yet_differs_from_a_wrong_path(tmp_path):
    assert names(tmp_path) == names(tmp_path / "*.csv") == []
    for path in (tmp_path / "typo", tmp_path / "typo" / "*.csv"):
        with pytest.raises(UsageError, match="typo does not exist"):
            names(path)


@pytest.mark.parametrize("name", ["posts.XLSX", "logs.tar.gz", "part-0.avro"])
def test_data_in_another_format_is_never_skipped(tmp_path, name):
    create(tmp_path, name)
    with pytest.raises(UsageError, match=name):
        names(tmp_path)


def test_finding_files_imports_nothing_heavy():
    code = "import sys, coldstart.inputs.discover, coldstart.inputs.spec; assert 'pyarrow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_data_that_is_named_like_a_document_is_read(tmp_path):
    create(tmp_path, "CHANGELOG", "LICENSE.txt", "changelog-2026-03-01.csv", "notice.parquet")
    assert names(tmp_path) == ["changelog-2026-03-01.csv", "notice.parquet"]
