"""The program that runs Vela's weight decoder, which exits on a damaged stream.

It talks over the socket that it is given as standard input. A request is the number of weights
expected and a stream; the reply is the weights as int16, cut short after one too many.
"""

import contextlib
import resource
from array import array
from multiprocessing.connection import Connection

from ethosu import mlw_codec

_BASE_MEMORY = 1 << 30
_MEMORY_PER_WEIGHT = 64  # The decoder returns a list of Python integers.


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, most_memory = resource.getrlimit(resource.RLIMIT_AS)
    with Connection(0) as connection, contextlib.suppress(EOFError):
        connection.send_bytes(b"")
        while True:
            count, stream = connection.recv()
            # A damaged stream can announce runs of zeros without end. macOS refuses this limit.
            with contextlib.suppress(ValueError):
                memory = _BASE_MEMORY + _MEMORY_PER_WEIGHT * count
                resource.setrlimit(resource.RLIMIT_AS, (memory, most_memory))
            weights = mlw_codec.decode(bytearray(stream))
            del weights[count + 1 :]
            connection.send_bytes(array("h", weights))


if __name__ == "__main__":
    main()
