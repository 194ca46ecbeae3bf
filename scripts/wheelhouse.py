"""Gather the base install's wheels for an offline machine: `make wheelhouse` runs this.

python scripts/wheelhouse.py PLATFORM PYTHON_VERSION
"""

import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from pip._vendor.packaging.requirements import Requirement

_GLIBC = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 32))]
TAGS = {
    "linux-x86_64": [f"{glibc}_x86_64" for glibc in _GLIBC],
    "linux-aarch64": [f"{glibc}_aarch64" for glibc in _GLIBC],
    "windows-x86_64": ["win_amd64"],
}


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def requirements(wheel: Path, platform: str, python: str) -> list[str]:
    """pip would read the markers for the machine that it runs on, not for the target."""
    system = "win32" if platform.startswith("windows") else "linux"
    target = {"python_version": python, "sys_platform": system, "extra": ""}
    (project,) = distributions(path=[str(wheel)])
    listed = map(Requirement, project.requires or ())
    return [f"{r.name}{r.specifier}" for r in listed if not r.marker or r.marker.evaluate(target)]


def main(platform: str, python: str) -> None:
    if platform not in TAGS:
        sys.exit(f"PLATFORM must be one of: {', '.join(TAGS)}")
    folder = Path("wheelhouse", f"{platform}-py{python}")
    with tempfile.TemporaryDirectory() as scratch:
        pip("wheel", "--no-deps", "--wheel-dir", scratch, ".")
        (wheel,) = Path(scratch).glob("*.whl")
        pip(
            "download",
            "--only-binary=:all:",
            f"--python-version={python}",
            *(f"--platform={tag}" for tag in TAGS[platform]),
            f"--dest={folder}",
            *requirements(wheel, platform, python),
        )
        shutil.copy(wheel, folder)
    print(f"Copy {folder} over, and run: pip install --no-index --find-links {folder.name} fenlei")


if __name__ == "__main__":
    main(*sys.argv[1:])
