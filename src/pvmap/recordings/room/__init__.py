"""The demo room: a synthetic recording with exact poses, depth and labels."""

from pvmap.recordings.room.recording import DemoRoom, View

__all__ = ["DemoRoom", "View"]
