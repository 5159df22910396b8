"""Leaves messages unread until they are wanted."""

from collections.abc import Callable

from rclpy.callback_groups import CallbackGroup


class Gate(CallbackGroup):
    """A callback group that can be shut. DDS then holds its messages, and keeps only the newest."""

    def __init__(self, is_open: Callable[[], bool]) -> None:
        super().__init__()
        self.is_open = is_open

    def can_execute(self, _: object) -> bool:
        return self.is_open()

    def beginning_execution(self, _: object) -> bool:
        return self.is_open()

    def ending_execution(self, _: object) -> None:
        pass
