"""Installs a job's packages into a new virtual environment that also sees this interpreter's.

pip changes nothing outside the virtual environment it runs in, so the user's own stays as it is.
"""

import argparse
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path


def create(overlay: Path) -> None:
    venv.EnvBuilder(symlinks=True).create(overlay)
    inherited = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        inherited.insert(0, site.getusersitepackages())
    # Unlike a plain path, `addsitedir` follows the .pth files of editable installs.
    lines = [f"import site; site.addsitedir({path!a})\n" for path in inherited]
    packages = next(overlay.glob("lib/*/site-packages"))
    (packages / "zz_inherited.pth").write_text("".join(lines))
    settings = Path(sys.prefix, "pip.conf")
    if settings.exists():
        shutil.copy(settings, overlay)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("overlay", type=Path)
    parser.add_argument("staged", type=Path)
    for flag in ("--requirements", "--package", "--package-list"):
        parser.add_argument(flag, type=Path, action="append", default=[])
    job = parser.parse_args()

    create(job.overlay)
    python = job.overlay / "bin" / "python"
    for redirection in ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"):
        os.environ.pop(redirection, None)
    if not importlib.util.find_spec("pip") and subprocess.call([python, "-m", "ensurepip"]):
        sys.exit(f"{sys.executable} has neither pip nor a working ensurepip: install pip into it")
    install = [python, "-m", "pip", "install", "--no-user", "--no-input"]
    install += ["--disable-pip-version-check", "--no-warn-script-location"]
    install += ["--find-links", job.staged]

    def pip(*arguments: "str | Path") -> None:
        if status := subprocess.call([*install, *arguments]):
            sys.exit(status)

    requirements = [f"--requirement={path}" for path in job.requirements]
    if requirements:
        # The client has usually staged all that is needed, and then no index is asked.
        offline = subprocess.run([*install, "--no-index", *requirements], capture_output=True)
        if offline.returncode:
            pip(*requirements)

    listed = [name for path in job.package_list for name in path.read_text().splitlines() if name]
    packages = job.package + [job.staged / Path(name).name for name in listed]
    # pip skips a wheel whose version is already installed, though its code may differ.
    if wheels := [path for path in packages if path.suffix == ".whl"]:
        pip("--ignore-installed", "--no-deps", *wheels)
    if packages:
        pip(*packages)


if __name__ == "__main__":
    main()
