"""A wall clock that a test sets for the agents that it starts."""

import contextlib
import struct

from support import build_sample


@contextlib.contextmanager
def own_clock(cluster):
    """Yields what sets the wall clock of the agents that start meanwhile, in seconds from the true time."""
    offset = cluster.dir / "offset"
    if not offset.exists():
        offset.write_bytes(bytes(8))
    before = dict(cluster.env)
    cluster.env.update(LD_PRELOAD=str(build_sample(cluster, "clock", source="shifted_clock.c")),
                       CLOCK_OFFSET=str(offset), ASAN_OPTIONS=before["ASAN_OPTIONS"] + ":verify_asan_link_order=0")

    def set_clock(seconds):
        with offset.open("r+b") as file:
            file.write(struct.pack("q", seconds))
    yield set_clock
    cluster.env = before
