"""Controls for a function's parameters, so that no panel repeats a default or a choice."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import ComboBox, Container, create_widget


def settings_of(
    function: Callable[..., Any], tips: Mapping[str, str], names: Mapping[str, Any] | None = None
) -> Container:
    """Controls for the parameters that `tips` names, with the function's own defaults and choices.

    `names` stand for the types that its module imports only for type checking.
    """
    parameters = inspect.signature(function, eval_str=True, locals=names).parameters
    widgets = []
    widget: Any
    for name, tip in tips.items():
        value, choices = parameters[name].default, _list_choices(parameters[name].annotation)
        if choices:
            labelled = [("the preset's" if each is None else str(each), each) for each in choices]
            widget = ComboBox(value=value, choices=labelled, name=name)
        else:
            widget = create_widget(value, name=name)
        widget.tooltip, widget.label = tip, name.replace("_", " ").capitalize()
        if hasattr(widget, "max"):
            widget.min, widget.max = 0, 1_000_000
        widgets.append(widget)
    container = Container(widgets=widgets)
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(2)
    return container


def _list_choices(annotation: Any) -> list[Any]:
    """The values of a Literal type, which may be optional; none for any other type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    choices = [choice for part in get_args(annotation) for choice in _list_choices(part)]
    return [None, *choices] if choices else []
