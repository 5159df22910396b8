"""The states that the mapper and the player tell the other nodes."""

from pathlib import Path
from typing import Self

from std_msgs.msg import String

from pvmap.common.files import replacing
from pvmap.common.text_files import Strict, read_text
from pvmap.errors import InputError
from pvmap.settings import GridSettings, PlaceText


class JsonState(Strict):
    """A record that travels as JSON, since the inner nodes have only the standard messages."""

    @classmethod
    def of(cls, message: String) -> Self:
        try:
            return cls.model_validate_json(message.data)
        except ValueError as error:
            raise InputError(f"A message or file does not hold pvmap's {cls.__name__}.") from error

    def message(self) -> String:
        return String(data=self.model_dump_json())


class MapState(JsonState):
    """Which map is open, and what the mapper does with it."""

    database: str = ""  # the absolute path of map.db, once there is one
    identity: str = ""  # `MapFile.identity`
    frame: str = "map"
    grid: GridSettings = GridSettings()
    localise_only: bool = False
    paused: bool = False
    load_id: int = 0  # random for each `load_map`, and 0 for the map that the parameters name
    initial_pose: PlaceText = ""  # that came with `load_map`

    @property
    def idleness(self) -> str:
        """Why nothing is added to the map, or an empty string."""
        return "only localising" if self.localise_only else "paused" * self.paused

    @classmethod
    def recalled(cls, file: str) -> Self | None:
        """Returns the state that a mapper has noted in this file, if one has."""
        exists = file and Path(file).exists()
        return cls.of(String(data=read_text(Path(file)))) if exists else None

    def note(self, file: str) -> None:
        with replacing(Path(file)) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")


class Playback(JsonState):
    """What the player plays, and whether it has got to the end."""

    name: str = ""
    has_ended: bool = False
