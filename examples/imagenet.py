"""Runs a pretrained ResNet-18 from Hugging Face on the two photographs that scikit-learn ships.

    python examples/imagenet.py [BOARD]

The network is written out here so that the example needs neither timm nor torchvision.
"""

import json
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from torch import Tensor, nn
from torch.nn import functional

import armsdk

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # Its configuration lists ImageNet's classes.
PHOTOGRAPHS = ("china.jpg", "flower.jpg")
SIZE = 224


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (change + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def square(photograph: str, position: float) -> Tensor:
    """A normalized square of a landscape photograph, from its left (0) to its right (1)."""
    image = torch.tensor(load_sample_image(photograph)).permute(2, 0, 1)[None] / 255
    height, width = image.shape[2:]
    left = round((width - height) * position)
    crop = image[..., left : left + height]
    resized = functional.interpolate(crop, (SIZE, SIZE), mode="bicubic", antialias=True)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (resized - mean) / deviation


def pretrained() -> nn.Module:
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    return model


def main(board: str = "corstone-320") -> int:
    model = pretrained()
    centres = [square(photograph, 0.5) for photograph in PHOTOGRAPHS]
    # A product would calibrate on hundreds of images; these are other crops of the same two.
    sides = [square(photograph, side) for photograph in PHOTOGRAPHS for side in (0, 1)]
    report = armsdk.deploy_model(
        model,
        board=board,
        inputs=centres,
        calibration=sides + [image.flip(3) for image in sides],
        build_dir=f"armsdk-build/imagenet-{board}",
        progress=print,
    )
    armsdk.print_report(report)
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    for name, image, (scores,) in zip(PHOTOGRAPHS, centres, report.device_outputs, strict=True):
        on_device, in_float = (names[str(int(s.argmax()))] for s in (scores, model(image)))
        print(f"{name}: the device sees {on_device!r}; float sees {in_float!r}")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
