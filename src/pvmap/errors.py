"""The one error that users are meant to read."""


class InputError(Exception):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class MapFileError(InputError):
    """The map's file has failed, so mapping cannot go on."""


class MapInUseError(InputError):
    """Another process is writing the map."""
