"""Trained networks with calibration data, and test data that is kept apart from it.

The image and keyword networks, and their real data, lie beside the project in `shared/trained`.
The sentences are those of Python's own help texts. The speech is synthetic: espeak-ng reads them.
"""

import io
import random
import re
import runpy
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import soundfile
import torch
from torch import Tensor, nn

from benchmarks.networks import SAMPLE_RATE, TOKENS, sentence_encoder, speech_encoder
from testkit.models import Case

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "trained"
SMALL = ("ds_cnn", "resnet8", "mobilenet_v1")
IMAGENET = ("mobilenet_v2", "efficientnet_lite0", "mobilenet_v3_small", "resnet18")
CALIBRATION_COUNT, TEST_COUNT = 64, 32
FRAMES = 200
VOICES = ("en-us", "en-gb+f3", "en-us+m3", "en-gb-scotland", "en-us+f2")


class HiddenStates(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.encoder(*inputs).last_hidden_state


def beside_the_project(name: str) -> Case:
    module, calibration, test, _ = runpy.run_path(str(FOLDER / "models.py"))["CASES"][name]()
    return Case(module, calibration, test)


def minilm() -> Case:
    encoder = sentence_encoder().module
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(encoder.name_or_path)(
        _sentences(), padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    return _case(encoder, tokens.input_ids, tokens.attention_mask)


def whisper_tiny_encoder() -> Case:
    """Cut to the first two seconds."""
    encoder = speech_encoder().module
    from transformers import WhisperFeatureExtractor

    positions = encoder.config.max_source_positions = FRAMES // 2
    table = encoder.embed_positions.weight[:positions].clone()
    encoder.embed_positions = nn.Embedding.from_pretrained(table)
    sounds = [_spoken(text, VOICES[i % len(VOICES)]).numpy() for i, text in enumerate(_sentences())]
    features = WhisperFeatureExtractor(chunk_length=FRAMES // 100)(
        sounds, sampling_rate=SAMPLE_RATE, return_tensors="pt"
    )
    return _case(encoder, features.input_features)


def _case(encoder: nn.Module, *inputs: Tensor) -> Case:
    samples = list(zip(*(x.split(1) for x in inputs), strict=True))
    module = HiddenStates(encoder).eval().requires_grad_(False)
    return Case(module, samples[:CALIBRATION_COUNT], samples[CALIBRATION_COUNT:])


def _sentences() -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,160}\.", text)))
    return random.Random(0).sample(found, CALIBRATION_COUNT + TEST_COUNT)


def _spoken(text: str, voice: str) -> Tensor:
    command = ["espeak-ng", "--stdout", "-v", voice, text]
    wave = subprocess.run(command, check=True, capture_output=True).stdout
    sound, rate = soundfile.read(io.BytesIO(wave), dtype="float32")
    count = len(sound) * SAMPLE_RATE // rate
    return torch.fft.irfft(torch.fft.rfft(torch.from_numpy(sound)), count) * count / len(sound)


TRAINED: dict[str, Callable[[], Case]] = {
    **{name: partial(beside_the_project, name) for name in SMALL + IMAGENET},
    "minilm": minilm,
    "whisper_tiny_encoder": whisper_tiny_encoder,
}
