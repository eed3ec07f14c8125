"""A language model on the Ethos-U85: python examples/language_model.py ["A PROMPT"]

It trains a small Llama from transformers on the letters of a few sentences, and lets it go on from
the prompt, on the simulated device and in float. `Decoder` takes any Llama-style model.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import armsdk

TEXT = (
    "the sensor wakes the chip, and the chip wakes the model. the model reads a word, and writes "
    "the next word. a small model needs little power, so the battery lasts for a year. "
)
CONTEXT, CHUNK = 48, 4  # Tokens in the cache, and in one call of prefill.


class Decoder(nn.Module):
    """Both methods give the scores of the next token, and share the weights and the cache."""

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        model.generation_config = GenerationConfig(
            use_cache=True,
            cache_implementation="static",
            cache_config={"batch_size": 1, "max_cache_len": context},
        )
        self.cached = TorchExportableModuleWithStaticCache(model)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.cached(input_ids=tokens, cache_position=positions)[:, -1]

    def prefill(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self(tokens, positions)

    def decode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self(tokens, positions)


def train() -> LlamaForCausalLM:
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=128, **sizes, **heads))
    letters = torch.tensor(list(2 * TEXT.encode()))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        batch = letters[torch.randint(len(TEXT), (8, 1)) + torch.arange(CONTEXT)]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    return model.eval()


def call_at(tokens: list[int], start: int, count: int) -> tuple[Tensor, Tensor]:
    return torch.tensor([tokens[start : start + count]]), torch.arange(start, start + count)


def samples(starts: list[int]) -> dict[str, list[tuple[Tensor, Tensor]]]:
    """Passages of the text: two chunks each, and then a token at a time."""
    passages = [list((2 * TEXT)[start : start + CONTEXT].encode()) for start in starts]
    return {
        "prefill": [call_at(x, at, CHUNK) for x in passages for at in (0, CHUNK)],
        "decode": [call_at(x, at, 1) for x in passages for at in range(2 * CHUNK, CONTEXT)],
    }


def generate(prompt: str, run: Callable[[str, Tensor, Tensor], Any]) -> str:
    tokens, position = list(prompt.encode()), 0
    while len(tokens) < CONTEXT:
        method, count = ("prefill", CHUNK) if len(tokens) - position >= CHUNK else ("decode", 1)
        scores = run(method, *call_at(tokens, position, count))
        position += count
        if position == len(tokens):
            tokens.append(int(scores.argmax()))
    return bytes(tokens).decode()


def main(prompt: str = "the model re") -> int:
    if not prompt.isascii() or not 0 < len(prompt) < CONTEXT:
        sys.exit(f"Give a prompt of 1 to {CONTEXT - 1} ASCII characters.")
    torch.manual_seed(0)
    model = Decoder(train(), CONTEXT).eval()
    with armsdk.open_device(
        model,
        board="corstone-320",
        calibration=samples([0, 45, 90, 135]),
        inputs=samples([70]),
        calls=2 * ["prefill"] + (CONTEXT - 2 * CHUNK) * ["decode"],
        precision="a16w8",
        tune=False,
    ) as device:
        on_device = generate(prompt, lambda method, *x: device.run(*x, method=method)[0])
    with torch.no_grad():
        in_float = generate(prompt, lambda method, *x: getattr(model, method)(*x))
    report = device.report
    print(f"{report.verdict.upper()} on the simulator", *report.reasons, sep="\n")
    print(f"device: {on_device}\nfloat:  {in_float}")
    for method, count in zip(report.methods, (CHUNK, 1), strict=True):
        print(
            f"{method.name}: {method.npu_cycles_estimate // count:,} NPU cycles (estimate) and "
            f"{method.cpu_instructions // count:,} instructions for each token"
        )
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
