"""Runs kernels on the host, under the address and undefined-behaviour sanitizers."""

import io
import subprocess

from armsdk.generate.kernels import bind_kernel, supplied_kernels
from armsdk.support.resources import FIRMWARE_DIR

KERNELS_DIR = FIRMWARE_DIR / "kernels"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
COMPILER = [
    *["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"],
    *[f"-I{KERNELS_DIR}", f"-I{FIRMWARE_DIR / 'include'}"],
]

# Each buffer is an allocation of its exact size, so that one byte too far is caught.
_MAIN = """
int main(void) {
    uint32_t header[2], size[64];
    void *buffer[64];
    for (int i = 0; fread(header, sizeof header, 1, stdin) == 1; i++) {
        for (uint32_t j = 0; j < header[0]; j++) {
            if (fread(&size[j], 4, 1, stdin) != 1) return 1;
            buffer[j] = malloc(size[j]);
            if (fread(buffer[j], 1, size[j], stdin) != size[j]) return 1;
        }
        putchar(cases[i](buffer));
        for (uint32_t j = 0; j < header[0]; j++) {
            if (j < header[1]) fwrite(buffer[j], 1, size[j], stdout);
            free(buffer[j]);
        }
        fflush(stdout);
    }
    return 0;
}
"""


class Host:
    def __init__(self, folder):
        self._folder = folder
        sources = sorted(KERNELS_DIR.glob("*.c"))
        subprocess.run(
            [*COMPILER, *SANITIZERS, "-O0", "-g", "-c", *sources], cwd=folder, check=True
        )

    def run(self, cases, kernel_sources=()):
        """Give the status and the output bytes of each case, from one compilation."""
        supplied = supplied_kernels(kernel_sources)
        files, code, feed = set(), [], io.BytesIO()
        for number, case in enumerate(cases):
            call = case.call
            buffers = list(dict.fromkeys(t.buffer for t in call.outputs + call.inputs))
            names = {buffer: f"buffer[{index}]" for index, buffer in enumerate(buffers)}
            binding = bind_kernel(call, f"step{number}", supplied)
            files.update(binding.files)
            code.append(binding.definitions)
            code.append(
                f"static armsdk_status case{number}(void **buffer) "
                f"{{ (void)buffer; return {binding.called_on(lambda t, n=names: n[t.buffer])}; }}"
            )
            feed.write(_word(len(buffers)) + _word(len(call.outputs)))
            for buffer in buffers:
                feed.write(_word(buffer.size) + (buffer.data or b"\xa5" * buffer.size))

        headers = ["armsdk/model.h", *sorted(file for file in files if file.endswith(".h"))]
        table = ", ".join(f"case{number}" for number in range(len(cases)))
        source = self._folder / "cases.c"
        source.write_text(
            "#include <stdio.h>\n#include <stdlib.h>\n"
            + "".join(f'#include "{header}"\n' for header in headers)
            + "\n".join(code)
            + f"\nstatic armsdk_status (*const cases[])(void **) = {{{table}}};{_MAIN}"
        )
        # Linking only the files that the bindings name checks those lists too.
        objects = [f"{file[:-2]}.o" for file in files if file.endswith(".c")]
        command = [*COMPILER, *SANITIZERS, source, *kernel_sources, *objects, "-lm", "-o", "cases"]
        subprocess.run(command, cwd=self._folder, check=True)
        # The kernels have no heap, and the leak checker does not work in every container.
        run = subprocess.run(
            [self._folder / "cases"],
            input=feed.getvalue(),
            capture_output=True,
            env={"ASAN_OPTIONS": "detect_leaks=0"},
        )
        output, results = io.BytesIO(run.stdout), []
        for case in cases:
            status = output.read(1)
            assert status, f"{case} crashed:\n{run.stderr.decode()}"
            results.append((status[0], [output.read(t.size) for t in case.call.outputs]))
        assert run.returncode == 0, run.stderr.decode()
        return results


def _word(value):
    return value.to_bytes(4, "little")
