"""A pretrained detector from the `transformers` library."""

from functools import cache
from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from isptune.capture import Image
from isptune.config.detection import DetectorOptions
from isptune.detection.boxes import Boxes, Detections, Indices
from isptune.errors import IsptuneError
from isptune.registry import resolve
from isptune.training.devices import choose_device, mixed_precision

REMEMBERED = 10_000
"""Images whose detections are kept, at about 5 kB each, so that several metrics share one pass."""
NORM_BUFFERS = "running_mean", "running_var", "weight", "bias"


def _in_float32(layer: nn.Module, device: torch.device) -> None:
    """Take a layer out of mixed precision."""
    layer.forward = torch.autocast(device.type, enabled=False)(layer.forward)
    layer.register_forward_pre_hook(lambda _, inputs: tuple(x.float() for x in inputs))


def _fold_norms(model: nn.Module) -> None:
    """Merge DETR's frozen batch normalisations into the convolutions that come before them in a ResNet."""
    for block in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                mean, variance, scale, shift = map(norm.get_buffer, NORM_BUFFERS)
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, mean, variance, 1e-5, scale, shift
                )
                setattr(block, name, nn.Identity())


def _pixels(image: Image | Tensor) -> Tensor:
    """CxHxW. An array gets eight bits, as the detector was trained on and as a camera would hand over."""
    if isinstance(image, Tensor):
        return image
    pixels = np.rint(np.clip(np.atleast_3d(image), 0, 1) * 255).astype(np.uint8, order="C")
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _key(pixels: Tensor) -> tuple[Any, ...]:
    return pixels.shape, sha256(pixels.permute(1, 2, 0).numpy().data).digest()


class Detector:
    def __init__(self, source: str, size: int | str, precision: str, device: torch.device) -> None:
        transformers = resolve("transformers")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
            model, loading = transformers.AutoModelForObjectDetection.from_pretrained(
                source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise IsptuneError(f"model: cannot load {source}: {str(error).splitlines()[0]}") from None
        if missing := sorted(loading["missing_keys"]):
            raise IsptuneError(f"model: {source} lacks {len(missing)} weights, such as {missing[0]}")
        self._device, self._precision = device, precision
        _fold_norms(model.requires_grad_(False))
        self._model = model.eval().to(self._device, memory_format=torch.channels_last)
        for name, layer in model.named_modules() if precision == "bfloat16" else ():
            # The heads stay in float32: bfloat16 has 8 bits, which rounds a box by up to 5 pixels at 1080p.
            if isinstance(layer, nn.Linear) and ("bbox" in name or "class" in name):
                _in_float32(layer, self._device)
            elif isinstance(layer, nn.Linear | nn.Conv2d):
                layer.bfloat16()  # Once, and not in every pass.
        self._size: dict[str, Any] = {"do_resize": False} if size == "frame" else {}
        if isinstance(size, int):
            self._size = {"size": {"shortest_edge": size, "longest_edge": size * 5 // 3}}
        self._seen: dict[tuple[Any, ...], Detections] = {}
        self.names: dict[int, str] = dict(model.config.id2label)

    def _run(self, pixels: Tensor, **given: Any) -> Any:
        """The model's output for a CxHxW image of 8-bit codes, or of floats in [0, 1]."""
        # One frame at a time: padding frames to a common size would make each depend on its neighbours.
        inputs = self._processor(
            pixels.to(self._device).expand(3, -1, -1),
            return_tensors="pt",
            input_data_format="channels_first",
            do_rescale=not pixels.is_floating_point(),
            **self._size,
        )
        with mixed_precision(self._device, self._precision):
            return self._model(**inputs.to(self._device), **given)

    def __call__(self, image: Image) -> Detections:
        """What is found in an upright sRGB or grey image, however faintly."""
        pixels = _pixels(image)
        return self._seen.get(_key(pixels)) or self._found(pixels, self._run(pixels))

    def _found(self, pixels: Tensor, output: Any) -> Detections:
        """The detections in the model's output, which are then remembered."""
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        (found,) = self._processor.post_process_object_detection(output, 0.0, [pixels.shape[1:]])
        boxes, confidences = (found[key].cpu().double().numpy() for key in ("boxes", "scores"))
        boxes[:, 2:] -= boxes[:, :2]
        if len(self._seen) >= REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return self._seen.setdefault(
            _key(pixels), Detections(boxes, found["labels"].cpu().numpy(), confidences)
        )

    def loss(self, image: Image | Tensor, boxes: Boxes, classes: Indices) -> Tensor:
        """The loss that the detector was trained on. A tensor is CxHxW, and gets a gradient."""
        pixels = _pixels(image)
        centred = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / np.tile(pixels.shape[:0:-1], 2)
        labels = {
            "boxes": torch.tensor(centred, dtype=torch.float32, device=self._device),
            "class_labels": torch.tensor(classes, dtype=torch.long, device=self._device),
        }
        loss: Tensor = self._run(pixels, labels=[labels]).loss
        return loss

    def features(self, image: Image) -> list[Tensor]:
        """Positions x channels at the start, the middle and the end of the transformer's encoder."""
        output = self._run(pixels := _pixels(image), output_hidden_states=True)
        self._found(pixels, output)  # mAP and the tracks then need no pass of their own.
        layers = output.get("encoder_hidden_states") or output.get("hidden_states")
        if not layers:
            raise IsptuneError("model: it has no encoder's features to compare; use `objective: soft_map`")
        return [layers[at][0].flatten(0, -2).float() for at in (0, len(layers) // 2, -1)]


_loaded = cache(Detector)


def detector(options: DetectorOptions) -> Detector:
    """The detector that `options` name, loaded once in a process."""
    device = choose_device(options.device)
    with mixed_precision(device, options.precision):
        precision = "bfloat16" if torch.is_autocast_enabled(device.type) else "float32"
    return _loaded(str(options.folder or options.model), options.size, precision, device)
