"""Embeds pictures and phrases on the CPU. Each encoder is fetched and loaded at its first use."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import safe_open
from tokenizers import Tokenizer

from pvmap.common.compression import zstd
from pvmap.common.files import replacing
from pvmap.common.packing import pack, unpack
from pvmap.common.paths import CACHE
from pvmap.errors import InputError
from pvmap.networks.devices import usable_cores
from pvmap.networks.hub import from_hub
from pvmap.networks.onnx_sessions import cached_session

REPOSITORY, REVISION = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SHA256 = "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
PROMPT = "a photo of a {}."
TOKENS = 64  # it was trained on lower-case text that is padded to this length

logger = logging.getLogger(__name__)


class ImageTextEncoder:
    """SigLIP 2 in ONNX Runtime, from the hub or from a folder."""

    def __init__(self, folder: str = "") -> None:
        self._given_folder = folder

    def embed_picture(self, rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Returns unit vectors for a whole picture and for its masked patches, on one thread."""
        return unit(self._image_encoder.run(None, {"rgb": rgb[None], "mask": mask})[0])

    def embed_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Returns a unit vector for each phrase that names or describes a thing."""
        feeds = ({"vectors": self._token_vectors(PROMPT.format(phrase))} for phrase in phrases)
        return unit(np.vstack([self._text_encoder.run(None, feed)[0] for feed in feeds]))

    def cached_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Returns what `embed_phrases` does, for a long list that is asked for in every run."""
        key = hashlib.sha256("\n".join([SHA256, PROMPT, *phrases]).encode()).hexdigest()[:16]
        with suppress(OSError, zstd.ZstdError):
            return unpack((CACHE / f"phrases-{key}").read_bytes())["vectors"]
        vectors = self.embed_phrases(phrases)
        with suppress(OSError), replacing(CACHE / f"phrases-{key}") as unfinished:
            unfinished.write_bytes(pack(vectors=vectors))
        return vectors

    def load_image_encoder(self) -> None:
        """Loads it now, so that several threads can then embed pictures."""
        _ = self._image_encoder

    @cached_property
    def _folder(self) -> Path:
        if not self._given_folder:
            return from_hub(REPOSITORY, REVISION, FILES, "--words-model")
        if not all(Path(self._given_folder, name).is_file() for name in FILES):
            raise InputError(f"{self._given_folder} must hold {', '.join(FILES)} of {REPOSITORY}.")
        return Path(self._given_folder)

    @cached_property
    def _checked_folder(self) -> Path:
        """Reading all the weights takes seconds, so they are checked only before an export."""
        logger.info("Preparing %s for this machine. That takes a minute, once.", REPOSITORY)
        with (weights := self._folder / "model.safetensors").open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
                raise InputError(
                    f"{weights.resolve()} is damaged, or is not that of {REPOSITORY}. "
                    "Delete it, and download it again."
                )
        return self._folder

    @cached_property
    def _image_encoder(self) -> onnxruntime.InferenceSession:
        def export() -> bytes:
            from pvmap.networks.image_text.export import export_image_encoder  # slow to import

            return export_image_encoder(self._checked_folder)

        return cached_session(f"image-{SHA256[:16]}", 1, export)

    @cached_property
    def _text_encoder(self) -> onnxruntime.InferenceSession:
        def export() -> bytes:
            from pvmap.networks.image_text.export import export_text_encoder

            return export_text_encoder(self._checked_folder, self._token_vectors("a red kettle."))

        return cached_session(f"text-{SHA256[:16]}", usable_cores(), export)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        tokenizer.enable_padding(length=TOKENS, pad_token="<pad>")
        tokenizer.enable_truncation(TOKENS)
        return tokenizer

    def _token_vectors(self, phrase: str) -> np.ndarray:
        ids = self._tokenizer.encode(phrase.lower()).ids
        with safe_open(self._folder / "model.safetensors", "numpy") as weights:
            table = weights.get_slice(TOKEN_TABLE)
            return np.vstack([table[id : id + 1] for id in ids])[None]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales the vectors along the last axis to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
