"""Pretrained networks, loaded from Hugging Face with their own libraries and not edited.

The images are crops of scikit-learn's two sample photographs, the sounds are synthetic, and the
sentences are model-written. They serve to compare with float, not to measure a task.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from testkit.models import Case

IMAGE_SIZE = 224
TOKENS = 32
SAMPLE_RATE = 16_000

SENTENCES = (
    "Turn the kitchen lights off.",
    "The pump has been vibrating more than usual since the bearing was replaced last week.",
    "What will the weather be like tomorrow morning?",
    "A dog runs across a field.",
    "Set a timer for twelve minutes, and remind me to take the bread out of the oven.",
    "The battery is almost empty.",
    "She missed the last train and had to walk home through the rain.",
    "Play something quiet.",
    "Prices rose faster than wages for the third year in a row.",
    "How far is the nearest charging station from here?",
    "The door on the second floor was left open overnight.",
    "He plays the cello in a small orchestra.",
    "Lock the back door.",
    "Two children are building a castle of sand while their parents read.",
    "Is it going to freeze tonight?",
    "The motor overheats whenever the belt carries more than forty boxes.",
)


@cache
def allow_torchvision() -> None:
    """PyPI's torchvision is built for CUDA, and fails to import beside a CPU build of PyTorch.

    It only misses two detection operators, which no network here calls. Both libraries import it.
    """
    is_for_cuda = find_spec("torchvision") and not version("torchvision").endswith("+cpu")
    if is_for_cuda and version("torch").endswith("+cpu"):
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)


def image_classifier(name: str, size: int = IMAGE_SIZE) -> Case:
    allow_torchvision()
    import timm
    from sklearn.datasets import load_sample_images
    from torchvision.transforms import v2

    model = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
    prepare = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(size),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
        ]
    )
    photographs = [image.copy() for image in load_sample_images().images]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        samples = [(prepare(image).as_subclass(torch.Tensor)[None],) for image in photographs * 5]
    return Case(model, samples[:8], samples[8:])


def sentence_encoder(**config: Any) -> Case:
    """Takes token ids and the padding mask. `config` can shrink it: num_hidden_layers=1."""
    allow_torchvision()
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokens = AutoTokenizer.from_pretrained(name)(
        list(SENTENCES), padding="max_length", max_length=TOKENS, return_tensors="pt"
    )
    samples = list(zip(tokens.input_ids.split(1), tokens.attention_mask.split(1), strict=True))
    model = AutoModel.from_pretrained(name, use_kernels=False, **config)
    return Case(model.eval(), samples[:12], samples[12:])


def speech_encoder(**config: Any) -> Case:
    """Takes the log-mel spectrum of 30 seconds. `config` can shrink it: encoder_layers=1."""
    allow_torchvision()
    from transformers import WhisperFeatureExtractor, WhisperModel

    name = "openai/whisper-tiny"
    features = WhisperFeatureExtractor.from_pretrained(name)(
        [_hum(seed).numpy() for seed in range(3)], sampling_rate=SAMPLE_RATE, return_tensors="pt"
    )
    samples = [(spectrum,) for spectrum in features.input_features.split(1)]
    encoder = WhisperModel.from_pretrained(name, use_kernels=False, **config).encoder.eval()
    return Case(encoder, samples[:2], samples[2:])


def _hum(seed: int) -> torch.Tensor:
    """Ten seconds of harmonics that glide and come in syllables, over a little noise."""
    random = torch.Generator().manual_seed(seed)
    time = torch.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
    pitch = 120 + 40 * seed + 30 * torch.sin(3 * time)
    phase = 2 * torch.pi * pitch.cumsum(0) / SAMPLE_RATE
    voice = sum(torch.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    syllables = torch.sin(2 * torch.pi * 3 * time).relu()
    return 0.1 * voice * syllables + 0.003 * torch.randn(len(time), generator=random)


NETWORKS: dict[str, Callable[..., Case]] = {
    "mobilenet_v2": partial(image_classifier, "mobilenetv2_100.ra_in1k"),
    "mobilenet_v3_small": partial(image_classifier, "mobilenetv3_small_100.lamb_in1k"),
    "efficientnet_lite0": partial(image_classifier, "efficientnet_lite0.ra_in1k"),
    "resnet18": partial(image_classifier, "resnet18.a1_in1k"),
    "whisper_tiny_encoder": speech_encoder,
    "minilm": sentence_encoder,
}
