"""Arrays as compressed bytes with a checksum."""

import numpy as np
from backports import zstd
from safetensors.numpy import load, save

OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def pack(**arrays: np.ndarray) -> bytes:
    return zstd.compress(
        save({n: np.ascontiguousarray(a) for n, a in arrays.items()}), options=OPTIONS
    )


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    return load(zstd.decompress(packed))
