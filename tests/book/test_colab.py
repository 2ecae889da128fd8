import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest

from book.extension import colab
from book.extension.cache import ROOT

CHAPTER = ROOT / "notebooks/24-tree-search.ipynb"
URL = "https://github.com/you/book"


def git(folder, *arguments):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(
        ["git", *author, *arguments], cwd=folder, check=True, capture_output=True
    )


@pytest.fixture(autouse=True)
def no_repository_in_the_environment(monkeypatch):
    for name in ("BOOK_REPOSITORY", "GITHUB_REPOSITORY", "GITHUB_SERVER_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "given",
    [
        f"{URL}/",
        f"git+{URL}.git",
        "git@github.com:you/book.git",
        "ssh://git@github.com:22/you/book",
        "https://you:secret@www.github.com/you/book",
        "github.com/you/book",
    ],
)
def test_any_spelling_of_a_remote_gives_one_url_without_secrets(given):
    url = colab.public_url(given)
    assert url.removesuffix(".git") == URL
    assert colab.Repository(url, "abc").colab_url("a.ipynb") == (
        "https://colab.research.google.com/github/you/book/blob/gh-pages/"
        "_sources/notebooks/a.ipynb"
    )


def test_the_setting_comes_first_then_the_ci_then_the_remote(tmp_path, monkeypatch):
    git(tmp_path, "init")
    assert colab.find_repository(tmp_path) is None
    git(tmp_path, "remote", "add", "origin", "git@example.com:a/remote")
    found = colab.find_repository(tmp_path)
    assert found.url == "https://example.com/a/remote" and not found.colab_url(
        "a.ipynb"
    )
    monkeypatch.setenv("GITHUB_REPOSITORY", "a/fork")
    assert colab.find_repository(tmp_path).url == "https://github.com/a/fork"
    monkeypatch.setenv("BOOK_REPOSITORY", f" {URL}\n")
    assert colab.find_repository(tmp_path).url == URL


def test_a_published_notebook_is_pinned_and_links_to_colab(tmp_path):
    colab.publish(CHAPTER, tmp_path / "a.ipynb", colab.Repository(URL, "abc"))
    text = "".join(cell.source for cell in nbformat.read(tmp_path / "a.ipynb", 4).cells)
    assert f"SOURCE = 'git+{URL}@abc'" in text
    assert "](25-chess.ipynb)" not in text and "notebooks/25-chess.ipynb)" in text


RUN = """
import sys, nbformat
from IPython import InteractiveShell
shell = InteractiveShell.instance()
for cell in nbformat.read(sys.argv[1], 4).cells:
    if cell.cell_type == "code":
        shell.run_cell(cell.source).raise_error()
print(sys.modules["rlbook"].__file__)
"""


@pytest.mark.posix  # Symbolic links, and a venv's bin folder.
def test_a_notebook_alone_installs_the_library_and_nothing_else(tmp_path, monkeypatch):
    """Like Colab: a Python that has every dependency, but not the library."""
    repository, empty, home = (tmp_path / name for name in ("repo", "empty", "venv"))
    shutil.copytree(
        ROOT / "src", repository / "src", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, repository)
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        git(repository, *command)

    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "rlbook" not in package.name and package.name != "__pycache__":
            (packages / package.name).symlink_to(package)
    before = set(packages.iterdir())

    def run(found):
        colab.publish(CHAPTER, empty / CHAPTER.name, found)
        offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
        command = [home / "bin/python", "-c", RUN, CHAPTER.name]
        env = os.environ | offline | {"MPLBACKEND": "Agg", "PYTHONPATH": ""}
        return subprocess.run(
            command, cwd=empty, env=env, capture_output=True, text=True
        )

    assert 'Then run: pip install "./rlbook.zip"' in run(None).stderr
    # A notebook does not show what a child process prints, so the error must hold it.
    broken = run(colab.Repository(f"file://localhost{tmp_path}/absent", "abc")).stderr
    assert "git clone" in broken.partition("ImportError: pip could not install")[2]
    monkeypatch.setenv("BOOK_REPOSITORY", str(repository))
    done = run(colab.find_repository(repository))
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1].startswith(str(packages))
    added = {path.name.split("-")[0] for path in set(packages.iterdir()) - before}
    assert added - {"__pycache__"} == {"rlbook"}
