"""ImageNet weights for `ResNet`, from a model hub or a folder."""

from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.models.parts4feature.backbones import ResNet
from zoo.models.parts4feature.layers import Convolution
from zoo.models.parts4feature.model import PIXEL_SCALE

_FILE = "model.safetensors"
_MEAN, _DEVIATION = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])


def load_imagenet(backbone: ResNet, source: str, pace: float) -> None:
    """Fills the stem and the stages from a ResNet of basic blocks, folding its batch norms.

    Args:
        source: A safetensors file with timm's or torchvision's names, a folder that holds it as
            `model.safetensors`, or the name of such a model on the Hugging Face hub.
        pace: The share of the learning rate at which these kernels go on learning.
    """
    if not isinstance(backbone, ResNet):
        raise InputError(source, "pretrained weights need Parts4Feature.backbone = @ResNet()")
    weights = _read(source)

    def fill(layer: Convolution, name: str, norm: str) -> None:
        try:
            kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0).astype(np.float64)
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        except KeyError as error:
            raise InputError(source, f"has no {error}; check ResNet.blocks") from error
        if kernel.shape != layer.kernel_shape:
            sizes = f"{name} is {kernel.shape}, not {layer.kernel_shape}"
            raise InputError(source, f"{sizes}; check ResNet.widths")
        kernel = kernel * gain
        if layer is backbone.stem:
            bias = bias - np.einsum("hwio,i->o", kernel, _MEAN / _DEVIATION)
            kernel = kernel / (_DEVIATION * PIXEL_SCALE)[:, None]
        layer.take(kernel, bias, pace)

    fill(backbone.stem, "conv1", "bn1")
    names = [f"layer{s + 1}.{b}" for s, count in enumerate(backbone.blocks) for b in range(count)]
    for name, block in zip(names, backbone.residuals, strict=True):
        fill(block.first, f"{name}.conv1", f"{name}.bn1")
        fill(block.second, f"{name}.conv2", f"{name}.bn2")
        if block.shortcut is not None:
            fill(block.shortcut, f"{name}.downsample.0", f"{name}.downsample.1")


def _read(source: str) -> dict[str, np.ndarray]:
    from safetensors.numpy import load_file

    path = Path(source)
    try:
        if not path.exists():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(source, _FILE))
        return load_file(path / _FILE if path.is_dir() else path)
    except Exception as error:  # The hub, its HTTP client and safetensors each have their own.
        raise InputError(source, f"cannot be had as pretrained weights: {error}"[:240]) from error
