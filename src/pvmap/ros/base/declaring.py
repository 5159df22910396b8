"""Declares settings as ROS parameters, with their descriptions and ranges."""

import difflib
from collections.abc import Callable, Collection
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from pvmap.common.text_files import Model, validated
from pvmap.errors import InputError
from pvmap.ros.parameters import ALL_NAMES

ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def take_overrides(node: Node) -> dict[str, Any]:
    """Returns the parameters that the node was started with, and undeclares them.

    One file may serve all nodes, so a name is refused only if no node knows it.
    """
    given = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(ROS_OWN)
    }
    for name in given:
        if name not in ALL_NAMES:
            nearest = difflib.get_close_matches(name, ALL_NAMES, n=1, cutoff=0)[0]
            raise InputError(f"There is no parameter '{name}'; the nearest is '{nearest}'.")
        node.undeclare_parameter(name)
    return given


def declare(
    node: Node, model: type[Model], given: dict[str, Any], adjustable: Collection[str] = ()
) -> Model:
    """Validates the given values, and declares a model's fields: read-only, unless adjustable."""
    ours = {name: value for name, value in given.items() if name in model.model_fields}
    settings = validated(model, ours, source="Parameters")
    for name, field in model.model_fields.items():
        about = _descriptor(field, name in adjustable)
        node.declare_parameter(name, getattr(settings, name), about, ignore_override=True)
    return settings


def on_change(node: Node, model: type[Model], adjust: Callable[[Model], None]) -> None:
    """Calls `adjust` with the new settings when some are set. It refuses them by an InputError."""

    def check(parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if each.name in model.model_fields}
        if None in changes.values():
            return SetParametersResult(successful=False, reason="A setting cannot be deleted.")
        try:
            if changes:
                present = {name: node.get_parameter(name).value for name in model.model_fields}
                adjust(validated(model, present | changes, source="Parameters"))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(check)


def _descriptor(field: FieldInfo, is_adjustable: bool) -> ParameterDescriptor:
    # The model checks the type, and unlike rclpy takes 1 for 1.0, and a list for text with commas.
    about = ParameterDescriptor(
        description=field.description, read_only=not is_adjustable, dynamic_typing=is_adjustable
    )
    if bounds := value_range(field):
        low, high = bounds
        if field.annotation is int:
            about.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        else:
            about.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return about


def value_range(field: FieldInfo) -> list[float]:
    """Returns a field's lowest and highest value, or an empty list if it has no bounds."""
    limits = (getattr(rule, name, None) for rule in field.metadata for name in ("ge", "gt", "le"))
    return sorted(float(limit) for limit in limits if limit is not None)
