import os
import subprocess
import sys

import numpy as np
import pytest

from armsdk.workflow.folder import cache


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path))


def stored(key, value):
    return cache.cached(key, bytes, lambda: bytes([value, 0]) * 1000)[2]


def test_a_result_is_found_by_the_content_of_its_key():
    assert stored([np.zeros(3)], 1) == 1
    assert stored([np.zeros(3)], 2) == 1
    assert stored([np.ones(3)], 3) == 3
    assert stored([np.zeros((3, 1))], 4) == 4


def test_a_damaged_entry_is_computed_again():
    stored("key", 1)
    (entry,) = cache.cache_dir().glob("*.entry")
    entry.write_bytes(entry.read_bytes().replace(b"\1\0\1\0", b"\7\0\7\0"))
    assert stored("key", 2) == 2


def test_the_entries_used_longest_ago_are_dropped(monkeypatch):
    monkeypatch.setattr("armsdk.support.cache.MAX_CACHE_BYTES", 5000)
    stored("old", 1)
    os.utime(next(cache.cache_dir().glob("*.entry")), (0, 0))
    stored("newer", 1)
    stored("newest", 1)
    assert (stored("newest", 2), stored("old", 2)) == (1, 2)


def test_processes_that_share_the_cache_compute_a_result_once():
    script = (
        "import os, time\nfrom armsdk.workflow.folder.cache import cached\n"
        "print(cached('key', int, lambda: time.sleep(0.5) or os.getpid()))"
    )
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in "abc"
    ]
    results = {int(process.communicate()[0]) for process in processes}
    assert len(results) == 1
    assert results <= {process.pid for process in processes}
