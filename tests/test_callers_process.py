"""A library call leaves its caller's process as it found it, also while it runs."""

import subprocess
import sys

from tests.helpers import TINY

CALLER = """
import gc, logging, os, random, signal, sys, warnings
import numpy, torch
import armsdk

def shared():
    return (
        [os.fstat(descriptor).st_ino for descriptor in (1, 2)], sys.stdout, sys.stderr,
        gc.isenabled(), gc.get_threshold(), os.getcwd(), signal.getsignal(signal.SIGTERM),
    )

def settings():
    return (
        list(logging.root.handlers), logging.root.level, list(warnings.filters), sys.getprofile(),
        warnings.showwarning, list(sys.path), random.getstate(), torch.get_rng_state().tolist(),
        numpy.random.get_state()[1].tolist(), torch.get_default_dtype(), torch.is_grad_enabled(),
        torch.get_num_threads(),
    )

def no_new_hook(event, _):
    if event == "sys.addaudithook":
        hooks.append(event)

hooks, during = [], []
sys.addaudithook(no_new_hook)
before = shared(), settings()
armsdk.lower_model(sys.argv[1], passes=[lambda graph: during.append(shared())])
assert during == [before[0]]
changed = [(a, b) for a, b in zip(settings(), before[1]) if a != b]
assert not changed, changed
assert shared() == before[0]
assert not hooks
"""


def test_lowering_changes_nothing_of_the_process_and_prints_nothing(tmp_path):
    command = [sys.executable, "-c", CALLER, TINY]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert not result.stdout + result.stderr, result.stdout + result.stderr
    assert result.returncode == 0
