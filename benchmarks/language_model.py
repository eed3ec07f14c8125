"""SmolLM2-135M-Instruct on corstone-320: python -m benchmarks.language_model [LAYERS]

The text is from Python's own manual. Calibration and test passages do not overlap.
"""

import math
import resource
import sys
import tempfile
import time
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import armsdk
from armsdk.boards import load_board
from armsdk.boards.timing import memory_timings
from armsdk.npu.timing.hardware import Fitted, read_buffers
from armsdk.npu.timing.memories import Memories
from armsdk.npu.timing.timeline import Timeline
from armsdk.npu.timing.traffic import Flow
from armsdk.spec.npu import MemoryMode
from armsdk.spec.pmu import beat_bytes
from examples.language_model import Decoder, call_at

NAME, BOARD = "HuggingFaceTB/SmolLM2-135M-Instruct", "corstone-320"
CONTEXT, CALIBRATION_PASSAGES, TEST_PASSAGES, SPACING = 48, 3, 2, 900
EMBEDDING = "cached.model.model.embed_tokens"


def perplexity(scores: list[np.ndarray], passages: list[list[int]]) -> float:
    following = torch.tensor([token for passage in passages for token in passage[1:]])
    return math.exp(
        torch.nn.functional.cross_entropy(torch.tensor(np.concatenate(scores)), following)
    )


def calls(passage: list[int]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [call_at(passage, position, 1) for position in range(CONTEXT)]


def cycles_to_read(size: int) -> tuple[float, float]:
    board = load_board(BOARD)
    npu, timings = board.npu.name, memory_timings(board)
    port, beats = timings.external, size / beat_bytes(npu)
    _, external = Timeline(npu, Memories.of(timings, MemoryMode.SHARED_SRAM), Fitted()).sides
    return (
        beats * (port.pulse_on + port.pulse_off) / port.bandwidth_cap,
        external.reading(Flow(beats=beats), read_buffers(npu, Fitted()).weights),
    )


def main(layers: str = "30") -> int:
    started = time.monotonic()
    llama = AutoModelForCausalLM.from_pretrained(
        NAME, dtype=torch.float32, num_hidden_layers=int(layers)
    )
    text = " ".join(" ".join(topics.values()).split())[:30_000]
    tokens = AutoTokenizer.from_pretrained(NAME)(text).input_ids
    passages = [
        tokens[number * SPACING :][: CONTEXT + 1]
        for number in range(CALIBRATION_PASSAGES + TEST_PASSAGES)
    ]
    known, unseen = passages[:CALIBRATION_PASSAGES], passages[CALIBRATION_PASSAGES:]
    with torch.no_grad():
        exact = [llama(torch.tensor([x[:-1]])).logits[0].numpy() for x in unseen]

    def progress(stage: str) -> None:
        print(f"[{time.monotonic() - started:4.0f} s] {stage}", file=sys.stderr, flush=True)

    scores = []
    with (
        tempfile.TemporaryDirectory() as folder,
        armsdk.open_device(
            Decoder(llama, CONTEXT).eval(),
            board=BOARD,
            inputs=calls(unseen[0])[:4],
            calibration=list(map(calls, known)),
            precision="a16w8",
            module_precision={EMBEDDING: "int8"},
            tune=False,
            timeout=600,
            build_dir=folder,
            progress=progress,
        ) as device,
    ):
        report = device.report
        progress(f"{report.verdict}, {report.npu_cycles_estimate:,} cycles, {report.reasons}")
        for passage in unseen:
            device.reset()
            scores += [device.run(*call)[0] for call in calls(passage)]
            progress(f"Ran {len(scores)} tokens")

    # Of the embedding, a token reads one row.
    read = sum(report.weight_bytes.values()) - llama.get_input_embeddings().weight.numel()
    at_full_rate, with_latency = cycles_to_read(read)
    agreement = np.concatenate(scores).argmax(1) == np.concatenate(exact).argmax(1)
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    rows = {
        "Verdict": report.verdict,
        "Operators on the CPU": ", ".join(report.cpu_ops) or "none",
        "Perplexity, float": f"{perplexity(exact, unseen):.2f}",
        "Perplexity, device": f"{perplexity(scores, unseen):.2f}",
        "Next tokens that equal float's": f"{agreement.sum()} of {agreement.size}",
        "NPU cycles for a token (estimate)": f"{report.npu_cycles_estimate:,}",
        "Cycles to read the weights once, at the memory's full rate": f"{at_full_rate:,.0f}",
        "The same, as fast as the NPU can ask for them": f"{with_latency:,.0f}",
        "CPU instructions for a token": f"{report.cpu_instructions:,}",
        "Weights and streams": f"{sum(report.weight_bytes.values()):,} bytes",
        "RAM": f"{report.ram_bytes:,} bytes, {report.memory_mode}",
        "Host memory, largest process": f"{peak / (1 << 20):.1f} GiB",
    }
    print(*(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
