"""How often the first answer to a question in words is right, in a real recording's map.

    python benchmarks/questions.py RECORDING MAP_FOLDER [--split tune] [--sheet FILE.png]

An answer is right if its centre is within 15 cm of a listed thing's sphere, and its longest side is
from a third of that thing's to three times as long. `--sheet` shows the first answers, to check.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from inventory import in_reference_frame
from measuring import print_table
from PIL import Image, ImageDraw, ImageOps

from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.words import Words

SLACK_M, TILE, COLUMNS = 0.15, 160, 8
HEADING = "Recording", "First answer right", "Absent, and no answer", "A new question"


def read_questions(name, split):
    """Returns each question's right answers, as rows of x, y, z and radius."""
    lines = Path(__file__).with_name("questions").joinpath(f"{name}.csv").read_text().splitlines()
    questions = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        if row["split"] == split:
            spheres = questions.setdefault(row["words"], [])
            spheres += (
                [[float(row[key]) for key in ("x", "y", "z", "radius_m")]] if row["x"] else []
            )
    return questions


def is_right(centre, length_m, spheres):
    return any(
        np.linalg.norm(centre - middle) < radius_m + SLACK_M
        and 2 * radius_m / 3 < length_m < 6 * radius_m + 0.1
        for *middle, radius_m in spheres
    )


def result(recording, folder, split="test", sheet=None):
    questions, right, refused, seconds = read_questions(recording.name, split), 0, 0, []
    page = Image.new("RGB", (COLUMNS * TILE, -(-len(questions) // COLUMNS) * TILE))
    with StoredMap(folder) as stored:
        (words := Words(stored)).embed_objects()
        for index, (question, spheres) in enumerate(questions.items()):
            start = time.perf_counter()
            matches = words.find(question)
            seconds.append(time.perf_counter() - start)
            place, is_good = (index % COLUMNS * TILE, index // COLUMNS * TILE), not spheres
            if matches:
                box = matches[0].thing.box
                centre = in_reference_frame(np.array([box.centre]), recording, folder)[0]
                is_good = is_right(centre, max(box.size), spheres)
                picture = Image.fromarray(stored.thumbnail(matches[0].thing))
                page.paste(ImageOps.pad(picture, (TILE, TILE)), place)
            right, refused = (
                right + (is_good and bool(spheres)),
                refused + (is_good and not spheres),
            )
            caption, colour = question + " (absent)" * (not spheres), "lime" if is_good else "red"
            ImageDraw.Draw(page).text(
                place, caption, colour, font_size=13, stroke_width=2, stroke_fill="black"
            )
    absent = sum(not spheres for spheres in questions.values())
    row = f"{right} of {len(questions) - absent}", f"{refused} of {absent}"
    if sheet:
        page.save(sheet)
    return f"`{recording.name}`", *row, f"{np.median(seconds):.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=("test", "tune"), default="test")
    parser.add_argument("--sheet", type=Path)
    print_table(HEADING, [result(**vars(parser.parse_args()))])
