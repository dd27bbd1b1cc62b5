"""A pretrained detector from the `transformers` library."""

from collections import OrderedDict
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np
import torch

from isptune.capture import Image
from isptune.config.detection import DetectorOptions
from isptune.detection.boxes import Detections
from isptune.errors import IsptuneError
from isptune.registry import resolve
from isptune.training.devices import choose_device, mixed_precision

REMEMBERED = 10_000
"""Images whose detections are kept, at about 5 kB each, so that several metrics share one pass."""


def _in_float32(layer: torch.nn.Module, device: torch.device) -> None:
    """Take a layer out of mixed precision."""
    layer.forward = torch.autocast(device.type, enabled=False)(layer.forward)
    layer.register_forward_pre_hook(lambda _, inputs: tuple(x.float() for x in inputs))


class Detector:
    def __init__(self, source: str, size: int | str, precision: str, device: str) -> None:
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
        self._device, self._precision = choose_device(device), precision
        self._model = model.eval().to(self._device, memory_format=torch.channels_last)
        # The heads stay in float32: bfloat16 has 8 bits, which would round a box by up to 5 pixels at 1080p.
        for name, layer in model.named_modules():
            if isinstance(layer, torch.nn.Linear) and ("bbox" in name or "class" in name):
                _in_float32(layer, self._device)
        self._size: dict[str, Any] = {"do_resize": False} if size == "frame" else {}
        if isinstance(size, int):
            self._size = {"size": {"shortest_edge": size, "longest_edge": size * 5 // 3}}
        self._seen: OrderedDict[tuple[Any, ...], Detections] = OrderedDict()
        self.names: dict[int, str] = dict(model.config.id2label)

    def __call__(self, image: Image) -> Detections:
        """What is found in an upright sRGB or grey image, however faintly."""
        # Eight bits, as the detector was trained on and as a camera would hand over.
        pixels = np.rint(np.clip(np.atleast_3d(image), 0, 1) * 255).astype(np.uint8, order="C")
        key = pixels.shape, sha256(pixels.data).digest()
        if key not in self._seen:
            self._seen[key] = self._detect(torch.from_numpy(pixels).permute(2, 0, 1).expand(3, -1, -1))
            if len(self._seen) > REMEMBERED:
                self._seen.popitem(last=False)
        return self._seen[key]

    @torch.inference_mode()
    def _detect(self, pixels: torch.Tensor) -> Detections:
        # One frame at a time: padding frames to a common size would make each depend on its neighbours.
        inputs = self._processor(
            pixels, return_tensors="pt", input_data_format="channels_first", **self._size
        )
        with mixed_precision(self._device, self._precision):
            output = self._model(**inputs.to(self._device))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        (found,) = self._processor.post_process_object_detection(output, 0.0, [pixels.shape[1:]])
        boxes, confidences = (found[key].cpu().double().numpy() for key in ("boxes", "scores"))
        boxes[:, 2:] -= boxes[:, :2]
        return Detections(boxes, found["labels"].cpu().numpy(), confidences)


_loaded = cache(Detector)


def detector(options: DetectorOptions) -> Detector:
    """The detector that `options` name, loaded once in a process."""
    return _loaded(str(options.folder or options.model), options.size, options.precision, options.device)
