"""Ctrl-C and the GIL. Delays are in the calling thread's CPU time, which load does not stretch."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mmdkit as mk
from tests.fresh_process import in_forked_child
from tests.process.jobs import JOBS, normal

# Enough rows for each job to outlast the interrupt.
ROWS = dict.fromkeys(JOBS, 1_000_000) | dict.fromkeys(
    ["mmd2", "mmd2 in many columns", "conv_mmd2", "witness", "mmd_test"], 100_000
)


def interrupt(call, after):
    """Has another thread press Ctrl-C all through `call`, and heeds it once `after` seconds in.

    Returns the longest wait between presses being seen. They are only sent while the GIL is free.
    """
    seen, done = [time.thread_time()], threading.Event()

    def handle(number, frame):
        seen.append(time.thread_time())
        if seen[-1] - seen[0] > after and not done.is_set():
            done.set()
            signal.default_int_handler(number, frame)

    def press():
        while not done.wait(0.01):
            os.kill(os.getpid(), signal.SIGINT)

    before, presser = signal.signal(signal.SIGINT, handle), threading.Thread(target=press)
    try:
        presser.start()
        while True:  # a machine that finishes first goes again
            call()
    except KeyboardInterrupt:
        seen.append(time.thread_time())
    finally:
        done.set()
        presser.join()
        signal.signal(signal.SIGINT, before)
    return np.diff(seen).max()


@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_stops_a_call_within_a_second_and_the_next_works(name):
    small = JOBS[name](300)
    expected = small()
    assert interrupt(JOBS[name](ROWS[name]), after=0.3) < 1
    np.testing.assert_array_equal(small(), expected)


def test_an_interrupted_update_leaves_the_stream_as_it_was():
    x, y = normal(2**20, 2)
    stream = mk.StreamingMMD(mk.kernels.Gaussian(1.0), block_size=256)
    interrupt(lambda: stream.update(x, y), after=0.02)
    assert stream.update(x[:512], y[:512]).result().n_rows % 2**20 == 512


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_from_another_thread_can_be_interrupted():
    call = JOBS["mmd2"](300_000)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_forked_child, lambda: interrupt(call, after=0.2) < 1).result()
