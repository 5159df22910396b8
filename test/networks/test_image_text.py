"""The exported encoders against transformers' own SigLIP, with small random weights."""

import hashlib

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import SiglipConfig, SiglipModel

from pvmap.errors import InputError
from pvmap.networks.image_text import encoder
from pvmap.networks.image_text.encoder import ImageTextEncoder

TOKENS = ["<pad>", "a", "photo", "of", "red", "kettle", "."]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    size = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    model = SiglipModel(SiglipConfig(text_config=size | {"vocab_size": 7}, vision_config=size))
    model.save_pretrained(folder := tmp_path_factory.mktemp("siglip"))
    tokenizer = Tokenizer(models.WordLevel({token: id for id, token in enumerate(TOKENS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval().requires_grad_(False), folder


def test_pictures_and_phrases_are_embedded_as_transformers_does(model, monkeypatch):
    model, folder = model
    sha256 = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    monkeypatch.setattr(encoder, "SHA256", sha256)
    rgb = np.random.default_rng(0).integers(0, 255, (224, 224, 3), np.uint8)
    rgb[:, :112] = 255, 0, 0
    ids = torch.tensor([[1, 2, 3, 1, 4, 5, 6] + [0] * 57])
    theirs = model(ids, torch.from_numpy(rgb).permute(2, 0, 1)[None] / 127.5 - 1)

    ours, mask = ImageTextEncoder(str(folder)), np.ones((14, 14), np.float32)
    assert ours.embed_picture(rgb, mask) @ theirs.image_embeds[0].numpy() == pytest.approx(1, 1e-3)
    mask[:, 7:] = 0
    whole, left = ours.embed_picture(rgb, mask) @ theirs.image_embeds[0].numpy()
    assert whole > 0.999 > left
    red, plain = ours.cached_phrases(["Red kettle", "kettle"]) @ theirs.text_embeds[0].numpy()
    assert red > max(0.999, plain)


def test_a_folder_with_other_weights_or_none_is_refused(model, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "SHA256", "0" * 64)
    with pytest.raises(InputError, match="is damaged, or is not"):
        ImageTextEncoder(str(model[1])).load_image_encoder()
    with pytest.raises(InputError, match="must hold"):
        ImageTextEncoder(str(tmp_path)).embed_phrases(["kettle"])
