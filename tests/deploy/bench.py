"""Real firmware, and the simulator dressed up as a board on a pty or a TCP port."""

import contextlib
import dataclasses
import os
import select
import socket
import subprocess
import threading
import tty

import numpy as np
from elftools.elf.elffile import ELFFile

from armsdk.deploy import connect, runner_settings
from armsdk.generate import build_firmware
from armsdk.program.plan import Buffer, KernelCall, Port, Storage, Tensor
from armsdk.program.reader import read_program
from armsdk.sim import simulate
from armsdk.sim.image import read_image

STEP = np.arange(-12, 12, dtype=np.float32)  # Large enough to go straight into memory.
INPUTS = [np.float32(0.25).tobytes(), np.float32(0.5).tobytes(), STEP.tobytes()]


def build_adder(outside, board, folder):
    """x + y on the NPU, and a running total of a third input on the CPU."""
    case = {"u55": "pte_add_u55_128", "u85": "pte_add_u85_256"}[board.npu.name.family]
    program = read_program((outside / case / "model.pte").read_bytes())
    step, state, total = (
        Tensor(Buffer(100 + index, STEP.nbytes, storage), STEP.dtype, STEP.shape, (0,))
        for index, storage in enumerate((Storage.TEMPORARY, Storage.STATE, Storage.TEMPORARY))
    )
    steps = (
        KernelCall("aten::add", "out", (state, step, 1), (total,)),
        KernelCall("aten::clone", "out", (total, None), (state,)),
    )
    program = dataclasses.replace(
        program,
        inputs=(*program.inputs, Port(step)),
        outputs=(*program.outputs, Port(total)),
        steps=program.steps + steps,
    )
    return build_firmware(program, board, folder / "the build", folder / "build.log")


def check_adder(connection, count=2):
    for number in range(1, count + 1):
        inference = connection.infer(INPUTS)
        added, total = (np.frombuffer(data, np.float32) for data in inference.outputs)
        np.testing.assert_allclose(added, 0.75, atol=2 / 255)  # One quantization step.
        np.testing.assert_array_equal(total, number * STEP)
    return inference


def open_connection(firmware, folder, **settings):
    return connect(
        firmware,
        runner_settings(settings.get("runner", "sim"), settings, firmware.board),
        folder / "device.log",
    )


def patched(firmware, folder, symbol, data):
    """A copy of the firmware with other bytes at a symbol."""
    image = bytearray(firmware.elf.read_bytes())
    with firmware.elf.open("rb") as file:
        elf = ELFFile(file)
        (entry,) = elf.get_section_by_name(".symtab").get_symbol_by_name(symbol)
        offset = next(elf.address_offsets(entry["st_value"] & ~1))
    image[offset : offset + len(data)] = data
    (folder / "patched.elf").write_bytes(image)
    return dataclasses.replace(firmware, elf=folder / "patched.elf")


def with_memory(firmware, folder, contents):
    """A copy of the firmware whose ELF file holds nothing but these bytes, by address."""
    source, flags = "", []
    for address, data in contents.items():
        (folder / f"{address}.bin").write_bytes(data)
        source += f'.section .at{address}, "a"\n.incbin "{address}.bin"\n'
        flags.append(f"-Wl,--section-start=.at{address}={address:#x}")
    command = ["arm-none-eabi-gcc", "-nostdlib", "-Wl,-n,-e0", *flags, "-xassembler", "-"]
    subprocess.run(command, input=source.encode(), cwd=folder, check=True)
    return dataclasses.replace(firmware, elf=folder / "a.out")


def relay(simulator, descriptor, stopping=lambda: False, inward=bytes, outward=bytes):
    """Carry bytes between the simulator's UART and a file descriptor, until that closes."""
    with contextlib.suppress(ConnectionError):
        while not stopping():
            if select.select([descriptor], [], [], 0)[0]:
                if not (data := os.read(descriptor, 4096)):
                    return
                simulator.write(inward(data))
            if data := simulator.read(0.005):
                os.write(descriptor, outward(data))


@contextlib.contextmanager
def in_background(function):
    """Run `function(stopping)` in a thread, and pass on what it raises."""
    stop, errors = threading.Event(), []

    def run():
        try:
            function(stop.is_set)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(60)
    if errors:
        raise errors[0]


@contextlib.contextmanager
def pty():
    """The descriptor of the device's end, and the name of the host's."""
    device_end, host_end = os.openpty()
    tty.setraw(host_end)
    try:
        yield device_end, os.ttyname(host_end)
    finally:
        os.close(device_end)
        os.close(host_end)


def boot(firmware, **options):
    return simulate(read_image(firmware.elf, firmware.board), firmware.board, **options)


@contextlib.contextmanager
def board_on_pty(firmware, **options):
    def run(stopping):
        with boot(firmware, **options) as simulator:
            relay(simulator, descriptor, stopping)

    with pty() as (descriptor, name), in_background(run):
        yield name


@contextlib.contextmanager
def board_on_tcp(firmware, filters=lambda _: {}):
    """Serve one client. `filters(client)` gives the relay's inward and outward functions."""

    def run(stopping):
        with boot(firmware) as simulator, server.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            options = filters(client)
            relay(simulator, client.fileno(), stopping, **options)

    with socket.create_server(("127.0.0.1", 0)) as server, in_background(run):
        yield server.getsockname()[1]
