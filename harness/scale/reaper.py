"""A small process that outlives the driver just long enough to end what is left of its cluster.

When the driver is killed, Ray's two agents spend a minute trying to tell it so.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from subprocess import PIPE, Popen
from threading import Thread

import psutil


@contextmanager
def reaping() -> Iterator[Callable[[], None]]:
    """Run the reaper. Start the cluster inside the block, then call the function it yields."""
    command = [sys.executable, "-P", __file__]
    with Popen(command, stdin=PIPE, text=True, start_new_session=True) as reaper:
        yield partial(print, file=reaper.stdin, flush=True)


def _reap() -> None:
    own, found = psutil.Process(), set()
    driver, starting = own.parent(), Thread(target=sys.stdin.readline)
    starting.start()
    while starting.is_alive():
        starting.join(0.1)
        with suppress(psutil.Error):
            for child in driver.children():
                is_new = child.create_time() >= own.create_time()
                if is_new and child.name() in ("raylet", "gcs_server"):
                    found |= {child, *child.children(recursive=True)}
    sys.stdin.read()  # until the driver closes the pipe, or dies
    for process in found:
        with suppress(psutil.Error):
            process.kill()  # psutil makes sure that the id has not passed to another process


if __name__ == "__main__":
    _reap()
