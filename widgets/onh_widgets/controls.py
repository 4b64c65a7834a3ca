"""The menus, buttons and boxes that the panels share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import ipywidgets as w
import traitlets

from onh_widgets.words import Result


class Pages(w.VBox):
    """One of several widgets at a time. Place `menu`, and watch its `value`, which is a title."""

    def __init__(self, pages: Mapping[str, w.DOMWidget]) -> None:
        self.menu, self._pages = toggles(list(pages)), pages
        super().__init__(list(dict.fromkeys(pages.values())))
        self.menu.observe(self._turn, "value")
        self._turn()

    def _turn(self, _: Any = None) -> None:
        for page in self.children:
            set_visible(page, page is self._pages[self.menu.value])


class Stepper(w.HBox):
    """Previous and next through a list of eyes, and a box that finds any eye by its id."""

    def __init__(self, find: Callable[[str], None]) -> None:
        self.ids: Sequence[str] = []
        self._find, self._last, self._targets = find, -1, (-1, -1)
        self.previous = button("Previous", lambda: self._open(0)).add_class("onh-previous")
        self.next = button("Next", lambda: self._open(1)).add_class("onh-next")
        self.caption = Result(_dom_classes=["onh-which"])
        self.search = w.Text(placeholder="Find an id", continuous_update=False)
        self.search.observe(self._searched, "value")
        parts = [self.previous, self.next, self.caption, self.search]
        super().__init__(parts, _dom_classes=["onh-row", "onh-stepper"])

    def show(self, ids: Sequence[str], id: str, name: str) -> None:
        self.ids = list(ids)
        if id in self.ids:
            at = self.ids.index(id)
            self._last, self._targets, place = at, (at - 1, at + 1), f"{at + 1} of {len(ids)}"
        else:  # after a look at some other eye, the list goes on from where it was left
            at = min(self._last, len(ids) - 1)
            self._targets, place = (at, at + 1), f"not among these {len(ids)}" if id else ""
        self.previous.disabled, self.next.disabled = (
            not 0 <= target < len(ids) for target in self._targets
        )
        self.caption.value = f"<b>{escape(name)}</b> <small>{place}</small>"

    def _open(self, side: int) -> None:
        if 0 <= (at := self._targets[side]) < len(self.ids):
            self._find(self.ids[at])

    def _searched(self, change: Any) -> None:
        if change.new:
            self.search.value = ""
            self._find(change.new)


class Ticks(w.Box):
    """A check box for each option. `value` holds the ticked ones."""

    value = traitlets.Tuple()

    def __init__(self, options: Mapping[str, str], value: Iterable[str] = ()) -> None:
        super().__init__(_dom_classes=["onh-ticks"])
        self.boxes: dict[Any, w.Checkbox] = {}
        self.set_options(options, value)

    def set_options(self, options: Mapping[Any, str], value: Iterable[Any] = ()) -> None:
        if options != {key: tick.description for key, tick in self.boxes.items()}:
            old, self.boxes = self.boxes.values(), {}
            look: dict[str, w.Widget] = {}
            for key, text in options.items():
                tick = self.boxes[key] = w.Checkbox(description=text, indent=False, **look)
                tick.observe(lambda change, key=key: self.tick(key, change.new), "value")
                look = {"layout": tick.layout, "style": tick.style}  # fewer models for the page
            self.children = list(self.boxes.values())
            for tick in old:
                close_all(tick)
        self.value = tuple(value)
        self._show()

    def tick(self, key: str, on: bool = True) -> None:
        if on != (key in self.value):
            self.value = tuple(each for each in self.boxes if (each in self.value) != (each == key))

    @traitlets.observe("value")
    def _show(self, _: Any = None) -> None:
        for key, tick in self.boxes.items():
            tick.value = key in self.value


def box(kind: str, *children: w.Widget) -> w.Box:
    """Lay children out as in panels.css: "row", "columns", "card", "sliders", "wide"..."""
    across = {"row", "columns"} & set(kind.split())
    classes = [f"onh-{name}" for name in kind.split()]
    return (w.HBox if across else w.VBox)(children, _dom_classes=classes)


def button(text: str, action: Callable[[], Any], **options: Any) -> w.Button:
    control = w.Button(description=text, **options)
    control.on_click(lambda _: action())
    return control


def toggles(options: Sequence[str] | Mapping[str, str]) -> w.ToggleButtons:
    return w.ToggleButtons(options=options, _dom_classes=["onh-menu"])


def close_all(widget: w.Widget) -> None:
    """Close a widget with its children, layout and style, which ipywidgets would keep for ever."""
    for part in getattr(widget, "children", ()):
        close_all(part)
    for name in ("layout", "style"):
        if widget.has_trait(name):
            getattr(widget, name).close()
    w.Widget.close(widget)


def set_options(menu: w.Dropdown, options: Mapping[str, str], value: str | None = None) -> None:
    """Give a menu its values and their texts. By default it keeps its value, or takes the first."""
    value = value or (menu.value if menu.value in options else next(iter(options)))
    pairs = tuple((text, key) for key, text in options.items())
    if pairs != menu.options:  # an unchanged menu is left open under the mouse
        menu.options = pairs
    menu.value = value


def set_visible(widget: w.DOMWidget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("onh-hidden")
