"""Set up `.venv` in this checkout, then run the demo or a check. It needs only Python.

python scripts/run.py demo [--no-viewer]
python scripts/run.py test [pytest's arguments]
python scripts/run.py pyside6 [pytest's arguments]    the tests, on PySide6 instead of PyQt6
python scripts/run.py oldest [pytest's arguments]     the tests, on the oldest napari that is supported
python scripts/run.py lint
python scripts/run.py docs                            build the manual into site/; a broken link is an error
python scripts/run.py wheel                           build the package, and try it as installed
"""

import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"demo": "app", "lint": "test,lint,docs", "docs": "test,lint,docs"} | dict.fromkeys(
    ["test", "pyside6", "oldest", "wheel"], "test"
)
PIP = [PROGRAMS / "python", "-m", "pip", "install", "--quiet"]
CPU_TORCH, CPU_TORCH_INDEX = "torch==2.13.0+cpu", "https://download.pytorch.org/whl/cpu"
OLDEST_NAPARI = "napari==0.5.6", "app-model==0.3.2", "vispy==0.14.3", "appdirs", "pydantic-compat"
"""With those of its requirements that the newest napari's do not meet."""
QT_LIBRARIES = {
    "GL": "libgl1 libgl1-mesa-dri libglx-mesa0",
    "EGL": "libegl1",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1 fonts-dejavu-core",
    "glib-2.0": "libglib2.0-0",
    "xkbcommon-x11": "libxkbcommon-x11-0",
    "xcb-cursor": "libxcb-cursor0",
    "xcb-icccm": "libxcb-icccm4",
    "xcb-keysyms": "libxcb-keysyms1",
    "xcb-shape": "libxcb-shape0",
}
"""The libraries that Qt needs on Linux, with their Debian packages."""


def call(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install_package(extras: str) -> None:
    """Install into `.venv`, unless this pyproject.toml has been installed with these extras."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamp = ENVIRONMENT / f"installed-{extras}-{digest}"
    if stamp.exists():
        return
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if sys.platform == "linux" and not shutil.which("nvidia-smi"):
        # Linux's usual torch brings gigabytes of CUDA. Look for the CPU build nearby, then at its makers'.
        for source in ([], ["--index-url", CPU_TORCH_INDEX]):
            if not subprocess.run([*PIP, CPU_TORCH, *source], capture_output=True).returncode:
                break
    print("Installing napari-alssm and what it needs; this takes a few minutes, once.", flush=True)
    call(*PIP, "--editable", f".[{extras}]")
    stamp.touch()


def put_in_front(name: str, *packages: str) -> None:
    """Install packages in a folder of their own, so that `.venv` stays as it is, and import them first."""
    folder = ENVIRONMENT / name
    if not folder.exists():
        call(*PIP, "--target", folder, *packages)
    os.environ["PYTHONPATH"] = str(folder)


def prepare_display(virtual: bool) -> list[str]:
    """Install what Qt lacks on Linux, and return the prefix that gives a command a virtual screen."""
    missing = [names for library, names in QT_LIBRARIES.items() if not ctypes.util.find_library(library)]
    if virtual and not (shutil.which("xvfb-run") and shutil.which("xauth")):
        missing.append("xvfb xauth")
    if packages := " ".join(missing).split():
        if os.geteuid() or not shutil.which("apt-get"):
            sys.exit(f"napari needs system packages. On Debian: sudo apt-get install {' '.join(packages)}")
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-y", "-qq", *packages)
    return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"] if virtual else []


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in EXTRAS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may start this script)
        sys.exit("napari-alssm needs Python 3.11 or later.")
    task, *arguments = sys.argv[1:]
    install_package(EXTRAS[task])
    linux, screen = sys.platform == "linux", os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if task == "demo":
        if linux and screen and "--no-viewer" not in arguments:
            prepare_display(virtual=False)
        call(PROGRAMS / "alssm", "demo", *arguments)
    elif task == "lint":
        for program, *words in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
            call(PROGRAMS / program, *words)
    elif task == "docs":
        call(PROGRAMS / "mkdocs", "build")
    else:
        if task == "pyside6":
            put_in_front(task, "PySide6-Essentials")
            os.environ.update(QT_API="pyside6", PYTEST_QT_API="pyside6")
        elif task == "oldest":
            put_in_front(task, "--no-deps", *OLDEST_NAPARI)
        words = ["scripts/check_wheel.py"] if task == "wheel" else ["-m", "pytest", *arguments]
        call(*(prepare_display(virtual=not screen) if linux else []), PROGRAMS / "python", *words)


if __name__ == "__main__":
    main()
