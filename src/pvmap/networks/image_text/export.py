"""Exporting SigLIP 2's two encoders as ONNX Runtime graphs."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import SiglipModel
from transformers.utils import logging

from pvmap.networks.onnx_graphs import export_quantised, probe_image


class _ImageEncoder(nn.Module):
    """Embeds a picture as a whole, and by attention to only the patches of a mask."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, rgb: Tensor, mask: Tensor) -> Tensor:
        model, head = self.model, self.model.head
        patches = model.embeddings(rgb.permute(0, 3, 1, 2) / 127.5 - 1)
        patches = model.post_layernorm(model.encoder(inputs_embeds=patches).last_hidden_state)
        bias = torch.stack([torch.zeros_like(mask), torch.log(mask + 1e-9)]).flatten(1)
        pooled = head.attention(head.probe.repeat(1, 2, 1), patches, patches, attn_mask=bias)[0]
        return (pooled + head.mlp(head.layernorm(pooled)))[0]


class _TextEncoder(nn.Module):
    """Takes the tokens' vectors, as their table is too large to load for a few words."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, vectors: Tensor) -> Tensor:
        model = self.model
        tokens = model.encoder(inputs_embeds=vectors + model.embeddings.position_embedding.weight)
        return model.head(model.final_layer_norm(tokens.last_hidden_state[:, -1]))


def export_image_encoder(folder: Path) -> bytes:
    model = _pretrained(folder).vision_model
    side, patch = model.config.image_size, model.config.patch_size
    example = probe_image()[:, :side, :side].contiguous(), torch.ones(side // patch, side // patch)
    return export_quantised(_ImageEncoder(model).eval(), example, None)


def export_text_encoder(folder: Path, example: np.ndarray) -> bytes:
    encoder = _TextEncoder(_pretrained(folder).text_model).eval()
    return export_quantised(encoder, (torch.from_numpy(example),), None)


def _pretrained(folder: Path) -> Any:
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # it warns of token ids that SigLIP does not use
    return SiglipModel.from_pretrained(folder).requires_grad_(False)
