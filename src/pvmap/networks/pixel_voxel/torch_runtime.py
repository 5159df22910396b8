"""Running the Pixel-Voxel network in torch, which is used on CUDA and for export."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from pvmap.errors import MachineError
from pvmap.networks.devices import first_line
from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.pixel_voxel.network import PixelVoxelNet

MAX_GRAPHS = 16  # each holds memory; turning a camera's images upright gives about 7 shapes
Captured = tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]  # with inputs and outputs


class Head(nn.Module):
    """The trained network with temperature scaling and softmax, so its output is calibrated."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.net, self.temperature = PixelVoxelNet.trained(model), model.card.temperature
        self.requires_grad_(False).eval()

    def forward(self, backbone_maps: Sequence[Tensor], cloud: Tensor) -> Tensor:
        """Returns class probabilities, (batch, side, side, classes), on the cloud's grid."""
        return (self.net(backbone_maps, cloud)[-1].float() / self.temperature).softmax(dim=-1)


class TorchBackbone:
    """A backbone in torch, with the same NumPy interface as CpuBackbone."""

    def __init__(self, weights: BackboneWeights, device: str) -> None:
        self._backbone, self._device = Backbone.of(weights).to(device), device

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        maps = self._backbone(torch.tensor(image[None], device=self._device))
        return [features.contiguous().cpu().numpy() for features in maps]


class WholeNetwork(nn.Module):
    """The backbone and the head as one module, which take an image and a cloud."""

    def __init__(self, model: Model, weights: BackboneWeights) -> None:
        super().__init__()
        self.backbone, self.head = Backbone.of(weights.tuned_for(model)), Head(model)

    def forward(self, rgb: Tensor, cloud: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the class probabilities, and the backbone's deepest feature map."""
        maps = self.backbone(rgb)
        return self.head(maps, cloud), maps[-1]


class CudaNetwork:
    """The whole Pixel-Voxel network on a GPU, in half precision.

    It is replayed as one CUDA graph, because launching its many small kernels would cost more.
    """

    def __init__(self, model: Model, weights: BackboneWeights, device: str) -> None:
        self._on_host, self._device = WholeNetwork(model, weights), device
        self._graphs: dict[tuple[torch.Size, ...], Captured] = {}
        self._lock = threading.Lock()  # a capture fails if another thread uses the GPU meanwhile

    def __call__(self, image: np.ndarray, cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns class probabilities, (side, side, classes), and what `features` would."""
        with self._on_gpu():
            probabilities, features = self._replay([torch.tensor(x[None]) for x in (image, cloud)])
            if not np.isfinite(probabilities).all():
                raise RuntimeError("half precision overflowed")
        return probabilities, features

    def features(self, image: np.ndarray) -> np.ndarray:
        """Returns the backbone's deepest feature map, (rows, columns, channels)."""
        with self._on_gpu():
            backbone = self._network.backbone
            return backbone(torch.tensor(image[None], device=self._device))[-1][0].cpu().numpy()

    @contextmanager
    def _on_gpu(self) -> Iterator[None]:
        """Selects the GPU, and turns torch's runtime errors into a MachineError."""
        try:
            with self._lock, torch.cuda.device(self._device):
                yield
        except RuntimeError as error:
            raise MachineError(f"the GPU failed ({first_line(error)})") from error

    @cached_property
    def _network(self) -> WholeNetwork:
        """The network on the GPU. It moves there at its first use, where failures are handled."""
        return self._on_host.to(self._device)

    def _replay(self, inputs: list[Tensor]) -> list[np.ndarray]:
        """Runs the CUDA graph for the inputs' shapes, capturing it first if they are new."""
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            with torch.autocast("cuda", torch.float16, cache_enabled=False):
                self._graphs[shapes] = self._capture([tensor.to(self._device) for tensor in inputs])
        graph, graph_inputs, outputs = self._graphs[shapes]
        for captured, tensor in zip(graph_inputs, inputs, strict=True):
            captured.copy_(tensor)
        graph.replay()
        return [output[0].cpu().numpy() for output in outputs]

    def _capture(self, inputs: list[Tensor]) -> Captured:
        network = self._network
        # Libraries allocate on their first call, which a capture forbids: make it on a side stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                network(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            outputs = network(*inputs)
        return graph, inputs, outputs
