"""Finds, while the map grows, the objects that fit the words of the keep-out setting."""

import os
import subprocess
import sys
import time
from subprocess import DEVNULL, PIPE

from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.words.lexicon import Lexicon
from pvmap.settings import GridSettings, WordSettings

PERIOD_S, RETRY_S = 2.0, 30.0


class BarredObjects:
    """Runs `pvmap embed` on the saved map when that is due, as the mapper loads no network."""

    def __init__(
        self, semantic_map: SemanticMap, grid: GridSettings, words: WordSettings, trunk: str = ""
    ) -> None:
        self._map, self._lexicon = semantic_map, Lexicon(semantic_map.file)
        self._words = self._lexicon.words_among(grid.keepout_names)
        self._models = f"--words-model={words.words_model}", f"--trunk={trunk}"
        self._process: subprocess.Popen[str] | None = None
        self._due_s, self._failure = 0.0, ""
        self.ids: frozenset[int] = frozenset()
        self.problem = ""

    def update(self) -> None:
        """Brings `ids` up to date with what has been embedded, at most every two seconds."""
        if not self._words or time.monotonic() < self._due_s:
            return
        self._due_s, objects = time.monotonic() + PERIOD_S, self._map.objects
        known = [w for w in self._words if self._lexicon.concept(w) or objects.called(w)]
        self.ids = self._lexicon.ids_fitting(known, objects)
        lacking = self._lexicon.lacking(objects.all)
        if self._process and self._process.poll() is not None:
            last_line = self._process.communicate()[1].strip().rpartition("\n")[2]
            failure = f"words are missing from the keep-out mask. {last_line}"
            self._failure = failure if self._process.returncode else ""
            self._due_s, self._process = self._due_s + RETRY_S * bool(self._failure), None
        elif not self._process and (known != self._words or lacking):
            self._start()
        waiting = "the keep-out mask waits for the image-text model" * (known != self._words)
        behind = f"{len(lacking)} objects are yet to be matched with the keep-out words"
        self.problem = self._failure or waiting or behind * bool(lacking)

    def stop(self) -> None:
        """Ends the process, if one runs. The next `update` may start another."""
        if self._process:
            self._process.terminate()
            self._process.communicate()
        self._process = None

    def _start(self) -> None:
        options = [*self._models, *(f"--words={words}" for words in self._words)]
        command = [
            "nice",
            sys.executable,
            "-P",
            "-m",
            "pvmap",
            "embed",
            *options,
            str(self._map.path),
        ]
        quiet = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}  # which would fill the pipe
        self._process = subprocess.Popen(command, stdout=DEVNULL, stderr=PIPE, text=True, env=quiet)
