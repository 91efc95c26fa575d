"""Installs packages so that their programs are in PREFIX/bin, and still run when PREFIX is moved.

Usage: install_tools.py SCRATCH PREFIX conda-forge|PyPI SPEC...
"""

import asyncio
import importlib
import importlib.util
import os
import shlex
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


def pip_install(scratch: Path, target: Path, specs: list[str]) -> None:
    options = ["--quiet", "--no-compile", "--only-binary", ":all:", "--target", str(target)]
    if subprocess.run([*pip_command(scratch), *options, *specs], check=False).returncode:
        sys.exit(f"Could not install {', '.join(specs)}.")


def from_pypi(scratch: Path, prefix: Path, specs: list[str]) -> None:
    pip_install(scratch, prefix / "lib", specs)
    (prefix / "bin").mkdir()
    python = shlex.quote(os.path.realpath(sys.executable))
    for script in (prefix / "lib/bin").iterdir():
        launcher = prefix / "bin" / script.name
        launcher.write_text(
            f'#!/bin/sh\nlib="${{0%/*}}/../lib"\nPYTHONPATH="$lib" exec {python} -s "$lib/bin/${{0##*/}}" "$@"\n'
        )
        launcher.chmod(0o755)


async def from_conda_forge(scratch: Path, prefix: Path, specs: list[str]) -> None:
    pip_install(scratch, scratch / "modules", [RATTLER])
    sys.path.insert(0, str(scratch / "modules"))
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
        sys.exit(f"{sys.executable} is too old: Python 3.10 or later is needed.")
    scratch, prefix, registry, specs = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:]
    if registry == "PyPI":
        from_pypi(scratch, prefix, specs)
    else:
        asyncio.run(from_conda_forge(scratch, prefix, specs))
    # py-rattler's threads sometimes abort an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
