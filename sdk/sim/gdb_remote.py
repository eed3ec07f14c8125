"""Packets of the GDB remote protocol, on a socket that needs no retransmission."""

import socket

INTERRUPT = b"\x03"


class PacketChannel:
    """It sends no acknowledgements itself: any stray byte would halt a running QEMU."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = b""

    def send(self, *packets: bytes) -> None:
        self.socket.sendall(b"".join(b"$%s#%02x" % (body, sum(body) & 0xFF) for body in packets))

    @property
    def has_packet(self) -> bool:
        """Whether a whole packet has been read already, which select() cannot tell."""
        return 0 <= self._buffer.find(b"#") <= len(self._buffer) - 3

    def take_interrupt(self) -> bool:
        """Whether a request to halt has been read. Ask only when no packet is due."""
        found = INTERRUPT in self._buffer
        self._buffer = self._buffer.replace(INTERRUPT, b"")
        return found

    def fill(self) -> None:
        """Wait for more bytes."""
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionResetError
        self._buffer += data

    def receive(self) -> bytes:
        while not self.has_packet:
            self.fill()
        packet, _, rest = self._buffer.partition(b"#")
        self._buffer = rest[2:]
        return packet.partition(b"$")[2]

    def ask(self, packet: bytes) -> bytes:
        self.send(packet)
        return self.receive()
