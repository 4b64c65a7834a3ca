"""What a model file keeps of each class, under keys that outlast any renaming of the code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Storage:
    """attributes: the name of the attribute that each key of the file holds."""

    kind: str
    cls: type
    attributes: dict[str, str]


STORAGE: dict[str, Storage] = {}


def stored(kind: str, *attributes: str, **renamed: str) -> Callable[[Class], Class]:
    """Declare a class's state. A classifier's settings are kept without being listed.

    Parameters
    ----------
    kind : str
        Names the class in files. It never changes.
    *attributes : str
        Each is kept under its own name, less a trailing underscore. An attribute that an older
        file lacks takes the class's default.
    **renamed : str
        ``key="attribute"``, for an attribute that has been renamed since it was first stored.
    """

    def register(cls: Class) -> Class:
        keys = {name.removesuffix("_"): name for name in attributes}
        STORAGE[kind] = Storage(kind, cls, keys | renamed)
        return cls

    return register
