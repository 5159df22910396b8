"""Reads the text files that users write, with errors that name the file and the line."""

import difflib
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pvmap.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

MAX_LIST_BYTES, MAX_TABLE_BYTES = 256_000_000, 1_000_000


class Strict(BaseModel):
    """An immutable pydantic model that refuses unknown names and suggests the nearest one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                nearest = difflib.get_close_matches(str(name), cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"unknown name '{name}'; the nearest is '{nearest[0]}'")
        return values


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, where PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise yaml.YAMLError(f"'{repeated[0]}' is given twice.")
        return super().construct_mapping(node, deep)


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """Returns a UTF-8 file's text. Raises InputError if it is unreadable or too large."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is over {max_bytes / 1e6:g} MB, the limit for such a file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Returns the lines that are neither empty nor comments, with their line numbers."""
    lines = (line.strip() for line in read_text(path, MAX_LIST_BYTES).splitlines())
    return [
        (number, line)
        for number, line in enumerate(lines, start=1)
        if line.strip(",;\t ") and not line.startswith("#")
    ]


def read_yaml(path: Path, model: type[Model]) -> Model:
    """Reads a YAML file and validates it as the given model."""
    return validated(model, read_mapping(path), source=str(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """Reads a YAML file that holds a single mapping, or nothing."""
    try:
        # What ROS prints ends in a line of dashes, which starts another, empty document.
        values, *others = [*filter(None, yaml.load_all(read_text(path), _UniqueKeyLoader))] or [{}]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if others or not isinstance(values, dict):
        raise InputError(f"{path} must hold one set of YAML lines of the form 'name: value'.")
    return values


def validated(model: type[Model], values: Any, source: str) -> Model:
    """Validates the values as the model. Raises an InputError that names `source`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        )
        raise InputError(f"{source}: {'; '.join(f.lstrip(': ') for f in problems)}.") from error
