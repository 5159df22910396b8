"""Procedural textures: square RGB images, from 0 to 1, that wrap around at their edges."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import fft

Texture = Callable[[], np.ndarray]

SIZE = 384
BOOK_SPINES = 24
V, U = np.indices((SIZE, SIZE), np.float32) / SIZE  # downward, rightward


def rgb(colour: str) -> np.ndarray:
    """Converts '#rrggbb' to three floats from 0 to 1."""
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / np.float32(255)


def paint() -> np.ndarray:
    return _grey(0.96 + 0.005 * _noise(1, 3, 3))


def wood() -> np.ndarray:
    rings = np.sin(2 * np.pi * 14 * V + 2.5 * _noise(2, 60, 12))
    return _grey(0.84 + 0.035 * rings + 0.04 * _noise(3, 25, 0.8) + 0.03 * _noise(4, 60, 9))


def floor_boards() -> np.ndarray:
    random = np.random.default_rng(5)
    row = (V * 16).astype(int)
    along = (U + random.random(16)[row]) % 1 * 2
    tone = random.uniform(0.8, 1.0, (16, 2))[row, along.astype(int)]
    joint = (V * 16 % 1 < 0.04) | (along % 1 < 0.007)
    grain = 0.93 + 0.04 * _noise(6, 14, 0.7) + 0.025 * _noise(7, 20, 4)
    return _grey(tone * grain * np.where(joint, 0.55, 1))


def fabric() -> np.ndarray:
    weave = _noise(8, 5, 0.7) + _noise(9, 0.7, 5)
    return _grey(0.9 + 0.025 * weave + 0.012 * _noise(10, 12, 12))


def plaid() -> np.ndarray:
    warp = 0.2 * (U * 4 % 1 < 0.36) + 0.14 * (abs(U * 4 % 1 - 0.68) < 0.03)
    return fabric() * _grey(1.08 - warp - warp.T)


def floral() -> np.ndarray:
    random = np.random.default_rng(11)
    image = _filled("#e9e4d8")
    for cell in np.ndindex(5, 5):
        centre = (np.array(cell) + random.uniform(0.38, 0.62, 2)) / 5
        petal = random.choice(["#56749a", "#8ba3bd", "#b0706a"])
        for index, angle in enumerate(random.uniform(0, 6) + np.arange(7) * 2 * np.pi / 7):
            reach, colour = (0.048, "#7d9070") if index % 4 == 0 else (0.03, petal)
            u, v = centre + reach * np.array([np.cos(angle), np.sin(angle)])
            _ellipse(image, u, v, 0.027, 0.013, colour, np.degrees(angle))
    return image * fabric() / 0.92


def oriental_rug() -> np.ndarray:
    inset = 0.5 - np.maximum(abs(U - 0.5), abs(V - 0.5))
    diamond = abs(U - 0.5) + abs(V - 0.5)
    dyes = np.array([rgb(dye) for dye in ("#8a3a34", "#cdb994", "#34405a", "#a9774c")])
    ground = np.array([1, 0, 1, 2, 1, 0])[np.digitize(inset, [0.012, 0.03, 0.04, 0.12, 0.13])]
    ground = np.where(diamond < 0.24, (diamond * 17).astype(int) % 3, ground)
    mirrored = np.minimum(np.arange(SIZE), np.arange(SIZE)[::-1])
    motif = _noise(12, 2.5, 2.5)[np.ix_(mirrored, mirrored)]
    ornament = np.digitize(motif, [0.7, 1.3]) * (inset > 0.04)
    return dyes[(ground + np.array([0, 3, 1])[ornament]) % 4] * fabric()


def book_spines() -> np.ndarray:
    random = np.random.default_rng(13)
    covers = [
        "#8c2f2a",
        "#27405f",
        "#e3dcc8",
        "#2f5040",
        "#26242a",
        "#c39a45",
        "#6b4a35",
        "#7e9ab0",
    ]
    image, lettering = _filled("#000000"), _noise(14, 1.5, 2) > -0.3
    for index in range(BOOK_SPINES):
        spine, cover = (U * BOOK_SPINES + 0.01).astype(int) == index, rgb(covers[index % 8])
        title = abs(V - random.uniform(0.35, 0.55)) < random.uniform(0.1, 0.25)
        title &= lettering & (abs(U * BOOK_SPINES % 1 - 0.5) < 0.2)
        band = abs(abs(V - 0.5) - random.uniform(0.33, 0.45)) < random.uniform(0, 0.03)
        image[spine] = cover * random.uniform(0.8, 1.1)
        image[spine & (title | band)] = rgb("#30282a" if cover.mean() > 0.5 else "#dccfa6")
    return image


def mountains(seed: int) -> np.ndarray:
    image = _sky("#5f8fc0")
    for index, colour in enumerate(["#8793ad", "#586c80", "#3f5c45", "#8c9a52"]):
        land = 0.38 + 0.15 * index + (0.08 - 0.015 * index) * _skyline(seed + index) < V
        image[land] = (rgb(colour) * _grey(1 + 0.1 * _noise(seed + index, 5, 3)))[land]
    return image


def sailing_boat() -> np.ndarray:
    image = _sky("#d99a5e")
    image[V > 0.62] = (rgb("#3d6482") * _grey(1 + 0.2 * _noise(15, 12, 2)))[V > 0.62]
    image[(V < 0.68) & (abs(U - 0.45) < 0.36 * (V - 0.18))] = rgb("#f7f2e6")
    image[(V > 0.15) & (V < 0.72) & (abs(U - 0.45) < 0.008)] = rgb("#4a2c20")
    image[(V > 0.7) & (V < 0.77) & (abs(U - 0.45) < 0.92 - V)] = rgb("#4a2c20")
    return image


def bouquet(seed: int, backdrop: str) -> np.ndarray:
    random = np.random.default_rng(seed)
    image = _filled(backdrop)
    image[V > 0.8] = rgb("#8a6a48")
    _ellipse(image, 0.5, 0.73, 0.14, 0.17, "#c9d3dc")
    for colour in ["#5f7f45"] * 25 + ["#e2b23c", "#c8503c", "#f0e6d2"] * 6:
        u, v = random.uniform((0.22, 0.15), (0.78, 0.55))
        _ellipse(image, u, v, 0.065, 0.04, colour, random.uniform(0, 180))
    return image * _grey(0.95 + 0.06 * _noise(17, 3, 3))


def abstract(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    image = _filled("#e6dcc6")
    for colour in ["#d9a441", "#b5523b", "#35526b", "#2b2a2a"] * 3:
        u, v, a, b = random.uniform((0.1, 0.1, 0.03, 0.03), (0.9, 0.9, 0.2, 0.2))
        image[(abs(U - u) < a) & (abs(V - v) < b)] = rgb(colour)
    return image * fabric()


def garden() -> np.ndarray:
    image, leaves = _sky("#b5d3f5"), _noise(18, 2.5, 3)
    trees = 0.55 + 0.1 * _skyline(19) + 0.03 * leaves < V
    image[trees] = (rgb("#a3bd8c") * _grey(1 + 0.1 * leaves + 0.1 * _noise(24, 12, 14)))[trees]
    return image


def _noise(seed: int, u_blur_texels: float, v_blur_texels: float) -> np.ndarray:
    """Returns Gaussian-blurred noise with unit variance, which wraps around."""
    white = np.random.default_rng(seed).random((SIZE, SIZE), np.float32) - 0.5
    u, v = fft.rfftfreq(SIZE) * u_blur_texels, fft.fftfreq(SIZE) * v_blur_texels
    gain = np.outer(*(np.exp(-2 * (np.pi * frequency) ** 2) for frequency in (v, u)))
    smooth = fft.irfft2(fft.rfft2(white) * gain.astype(np.float32))
    return (smooth - smooth.mean()) / smooth.std()


def _skyline(seed: int) -> np.ndarray:
    return _noise(seed, 25, 1)[0] + 0.15 * _noise(seed, 4, 1)[1]


def _sky(colour: str) -> np.ndarray:
    haze = _grey(np.clip(1.2 * V + 0.2 * _noise(25, 30, 10), 0, 1))
    return rgb(colour) * (1 - haze) + 0.97 * haze


def _grey(brightness: np.ndarray) -> np.ndarray:
    return np.repeat(brightness[..., None].astype(np.float32), 3, axis=-1)


def _filled(colour: str) -> np.ndarray:
    return np.tile(rgb(colour), (SIZE, SIZE, 1))


def _ellipse(
    image: np.ndarray, u: float, v: float, a: float, b: float, colour: str, turn_deg: float = 0.0
) -> None:
    outline = (u * SIZE, v * SIZE), (2 * a * SIZE, 2 * b * SIZE), turn_deg
    cv2.ellipse(image, outline, rgb(colour).tolist(), cv2.FILLED)
