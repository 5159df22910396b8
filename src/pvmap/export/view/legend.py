"""A picture of the commonest classes' names and colours, for a panel beside the map."""

import numpy as np
from PIL import Image, ImageDraw

from pvmap.export.lettering import TEXT, font, shortened
from pvmap.export.object_style import common_labels, legible
from pvmap.export.splatting import BACKGROUND
from pvmap.semantics.classes import ClassTable

COLUMNS, ROWS, COLUMN, ROW, MARGIN = 2, 10, 161, 24, 8
SWATCH, TEXT_SIZE = 16, 16


def draw_legend(labels: np.ndarray, classes: ClassTable) -> np.ndarray:
    """Returns an RGB image, always of the same size, since RViz scales it to fill its panel."""
    size = COLUMNS * COLUMN + 2 * MARGIN, ROWS * ROW + 2 * MARGIN
    draw = ImageDraw.Draw(image := Image.new("RGB", size, BACKGROUND))
    for index, label in enumerate(common_labels(labels)[: COLUMNS * ROWS]):
        x, y = MARGIN + index // ROWS * COLUMN, MARGIN + index % ROWS * ROW + ROW // 2
        swatch = x, y - SWATCH // 2, x + SWATCH, y + SWATCH // 2
        draw.rounded_rectangle(swatch, 3, tuple(classes.palette[label].tolist()))
        name = legible(classes.names[label]).replace(" ", "  ")  # this font's spaces are narrow
        name = shortened(name, COLUMN - SWATCH - 2 * MARGIN, TEXT_SIZE)
        draw.text((x + SWATCH + MARGIN, y), name, TEXT, font(TEXT_SIZE), "lm")
    return np.asarray(image)
