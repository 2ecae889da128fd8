"""Build the site, unless it was built without a warning from these very sources.

python -m book.extension.build
"""

import subprocess
import sys

from book.extension.cache import ROOT, SITE_STAMP, site_key
from book.extension.colab import find_repository

STEPS = [
    [sys.executable, "-m", "book.extension.chapters", "--no-controls"],
    # Without --all, a second build would forget the first one's warnings.
    ["jupyter-book", "build", ".", "--all", "--warningiserror", "--keep-going"],
]


def main() -> int:
    """Run the chapters that have changed, and then Jupyter Book."""
    stamp, key = ROOT / SITE_STAMP, f"{site_key(ROOT)} {find_repository()}"
    if stamp.exists() and stamp.read_text() == key:
        print(f"Nothing has changed. The book is at {stamp.with_name('index.html')}")
        return 0
    for command in STEPS:
        if status := subprocess.run(command, cwd=ROOT).returncode:
            return status
    stamp.write_text(key)
    return 0


if __name__ == "__main__":
    sys.exit(main())
