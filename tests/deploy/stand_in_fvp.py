"""Acts as a Corstone FVP: checks its command line, and boots the image on the simulator."""

import argparse
import os
import socket
import sys
from pathlib import Path

from msgspec.structs import replace

from armsdk.boards import load_board
from armsdk.sim import simulate
from armsdk.sim.image import read_image
from armsdk.spec.npu import Npu
from tests.deploy.bench import relay

MODELS = {
    "FVP_Corstone_SSE-300_Ethos-U55": ("corstone-300", "u55", "mps3_board", "ethosu"),
    "FVP_Corstone_SSE-320": ("corstone-320", "u85", "mps4_board", "mps4_board.subsystem.ethosu"),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("executable", type=Path)
    parser.add_argument("-a", type=Path, required=True)
    parser.add_argument("-C", action="append")
    arguments = parser.parse_args()
    name, family, prefix, npu_prefix = MODELS[arguments.executable.name]
    given = dict(parameter.split("=", 1) for parameter in arguments.C)
    npu = Npu(f"ethos-{family}-{given.pop(f'{npu_prefix}.num_macs')}")
    needed = {
        f"{prefix}.visualisation.disable-visualisation": "1",
        f"{prefix}.telnetterminal0.start_telnet": "0",
        f"{prefix}.telnetterminal0.mode": "raw",
        f"{prefix}.uart0.unbuffered_output": "1",
        f"{prefix}.uart0.shutdown_on_eot": "0",
    }
    if name == "corstone-320":
        needed["vis_hdlcd.disable_visualisation"] = "1"
        libraries = os.environ["LD_LIBRARY_PATH"].split(":")[0]
        if Path(libraries) != arguments.executable.parents[2] / "python" / "lib":
            sys.exit("error while loading shared libraries: libpython3.9.so.1.0")
    if given.pop(f"{npu_prefix}.extra_args", None) == "--fast":
        print("fast mode")
    # In mode 0, the default, the UART holds one byte and never makes the sender wait.
    drops_input = given.pop(f"{prefix}.uart0.rx_overrun_mode", "0") == "0"
    if given != needed:
        sys.exit(f"Error: wrong parameters: {given.items() ^ needed.items()}")

    board = load_board(name).for_runner("fvp")
    if os.environ.get("WITHOUT_TIMING_ADAPTERS"):  # Then their addresses read as zero.
        board = replace(board, npu=replace(board.npu, timing_adapters=None))
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.create_server(("127.0.0.1", 0)) as uart,
        simulate(read_image(arguments.a, board), board, npu=npu) as simulator,
    ):
        for number, server in (1, other), (0, uart):
            port = server.getsockname()[1]
            print(f"telnetterminal{number}: Listening for serial connection on port {port}")
        sys.stdout.flush()
        client = uart.accept()[0]
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        relay(simulator, client.fileno(), inward=lambda data: data[:1] if drops_input else data)


if __name__ == "__main__":
    main()
