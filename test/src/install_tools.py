"""Installs conda-forge packages with py-rattler, which it first fetches with pip.

Usage: install_tools.py SCRATCH PREFIX SPEC...
"""

import asyncio
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

RATTLER = "py-rattler==0.30.0"
OLDEST_PYTHON = (3, 10)


def pip_command(scratch: Path) -> list[str]:
    """Finds an installer. Debian's Python comes with neither pip nor ensurepip."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if importlib.util.find_spec("ensurepip"):
        subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], check=True)
        return [str(scratch / "venv/bin/python"), "-m", "pip", "install"]
    # Where a distribution keeps pip for venv and virtualenv. A wheel of pip runs as it is.
    for wheel in Path("/usr/share/python-wheels").glob("pip-*.whl"):
        return [sys.executable, str(wheel / "pip"), "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    sys.exit(
        f"{sys.executable} has neither pip nor ensurepip. "
        "Install one of them (on Debian and Ubuntu: apt install python3-venv), or uv."
    )


async def install(scratch: Path, prefix: Path, specs: list[str]) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"{sys.executable} is too old: {RATTLER} needs Python 3.10 or later.")
    scratch, prefix, specs = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    modules = scratch / "modules"
    options = ["--quiet", "--only-binary", ":all:", "--target", str(modules)]
    if subprocess.run([*pip_command(scratch), *options, RATTLER], check=False).returncode:
        sys.exit(f"Could not install {RATTLER}.")
    sys.path.insert(0, str(modules))
    asyncio.run(install(scratch, prefix, specs))
    # py-rattler's threads sometimes abort an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
