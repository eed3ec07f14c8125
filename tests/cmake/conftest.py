import pytest

from armsdk.support.tools import find_tool


@pytest.fixture(scope="session")
def armsdk_command():
    """The armsdk command under test. Its `cmake-dir` decides which package CMake finds."""
    return find_tool("armsdk")
