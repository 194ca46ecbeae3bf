"""What a Python caller sees: the packages' names, and options in errors."""

from importlib import import_module

import pytest

from fenlei._util.files import claimed_output, write_whole
from fenlei.backends import profiles
from fenlei.errors import InputError, OutputError
from fenlei_bench.rows import Grid


@pytest.mark.parametrize("name", ["fenlei", "fenlei_train", "fenlei_export"])
def test_dir_lists_the_names_that_are_imported_on_first_use(name):
    package = import_module(name)
    assert set(package.__all__) <= set(dir(package))
    assert all(hasattr(package, public) for public in package.__all__)


def test_errors_name_arguments_and_not_flags(tmp_path):
    path = str(tmp_path / "taken")
    write_whole(path, b"")
    with pytest.raises(OutputError, match="add force=True"), claimed_output(path, force=False):
        pass
    with pytest.raises(InputError, match=r"^batch, length and seconds must"):
        Grid(batch=[0])


def test_a_profile_file_may_be_a_string_or_a_path(tmp_path):
    path = tmp_path / "small.toml"
    path.write_text("memory_mb = 500", "utf-8")
    assert profiles.find(path) == profiles.find(str(path))
