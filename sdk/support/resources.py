"""Where the firmware sources, CMake files and boards that ship with armsdk are."""

from pathlib import Path

PACKAGE_DIR = Path(__file__).resolve().parents[1]

# A wheel holds them under _share; a checkout keeps them beside the package.
_SHARE = PACKAGE_DIR / "_share" if (PACKAGE_DIR / "_share").is_dir() else PACKAGE_DIR.parent

BOARDS_DIR = _SHARE / "boards"
CMAKE_DIR = _SHARE / "cmake"
FIRMWARE_DIR = _SHARE / "firmware"
