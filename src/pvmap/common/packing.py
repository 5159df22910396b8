"""Serialises named arrays as safetensors, compressed with Zstandard and checksummed."""

import numpy as np
from safetensors.numpy import load, save

from pvmap.common.compression import zstd

OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def pack(**arrays: np.ndarray) -> bytes:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return zstd.compress(save(contiguous), options=OPTIONS)


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    return load(zstd.decompress(packed))
