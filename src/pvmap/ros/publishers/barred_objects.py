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
        self.names = self._wanted = grid.keepout_names  # `names` are those in force
        self._words = self._wanted_words = self._lexicon.words_among(self.names)
        self._models = f"--words-model={words.words_model}", f"--trunk={trunk}"
        self._process: subprocess.Popen[str] | None = None
        self._due_s, self._failure = 0.0, ""
        self.ids: frozenset[int] = frozenset()
        self.problem = ""

    def change_to(self, names: list[str]) -> None:
        """Takes other names, or refuses them. The old ones hold until the new words are matched."""
        if names == self._wanted:
            return
        self._wanted_words, self._wanted = self._lexicon.words_among(names), names
        self.names, self._words = [*self.names, *names], [*self._words, *self._wanted_words]
        self.stop()
        self._due_s, self._failure, self.problem = 0.0, "", ""

    def update(self) -> None:
        """Brings `ids` up to date with what has been embedded, at most every two seconds."""
        if not self._wanted_words:
            self.names, self._words, self.ids = self._wanted, [], frozenset()
        if not self._words or time.monotonic() < self._due_s:
            return
        self._due_s, objects = time.monotonic() + PERIOD_S, self._map.objects
        has_ended = self._reap()
        known = [w for w in self._words if self._lexicon.concept(w) or objects.called(w)]
        lacking, is_known = (
            self._lexicon.lacking(objects.all),
            set(self._wanted_words) <= set(known),
        )
        if is_known and (not lacking or (has_ended and not self._failure)):
            self.names, self._words = self._wanted, (known := self._wanted_words)
        self.ids = self._lexicon.ids_fitting(known, objects)
        if not (has_ended or self._process) and (lacking or not is_known):
            self._start()
        waiting = "the keep-out mask waits for the image-text model" * (not is_known)
        behind = f"{len(lacking)} objects are yet to be matched with the keep-out words"
        self.problem = self._failure or waiting or behind * bool(lacking)

    def stop(self) -> None:
        """Ends the process, if one runs. The next `update` may start another."""
        if self._process:
            self._process.terminate()
            self._process.communicate()
        self._process = None

    def _reap(self) -> bool:
        """Returns whether the process has just ended, and notes why if it has failed."""
        if not self._process or self._process.poll() is None:
            return False
        last_line = self._process.communicate()[1].strip().rpartition("\n")[2]
        failure = f"words are missing from the keep-out mask. {last_line}"
        self._failure = failure if self._process.returncode else ""
        self._due_s, self._process = self._due_s + RETRY_S * bool(self._failure), None
        return True

    def _start(self) -> None:
        options = [*self._models, *(f"--words={words}" for words in self._wanted_words)]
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
