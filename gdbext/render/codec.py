"""Converts results to JSON's plain data and back, by their type hints. A field's key is its name."""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache, partial, reduce
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from gdbext.render.schema import Object

__all__ = ["INLINE", "Codec", "Conversion", "RecordForm"]

INLINE = ""
"""In place of a key: the field's own keys stand among its parent's."""


class Conversion(NamedTuple):
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]
    """Raises TypeError or ValueError for data of another type."""


class RecordForm(NamedTuple):
    """How the JSON object of a dataclass or a NamedTuple departs from its fields."""

    keys: Mapping[str, str] = {}
    """By field: another key, `parent.key` for one in the object of an earlier field, or INLINE."""
    derived: Mapping[str, str] = {}
    """By key: the path of an attribute that is written for readers, and not read back."""
    after_dump: Callable[[Any, Object], Object] = lambda record, data: data
    before_load: Callable[[Object], Object] = dict


class Codec:
    def __init__(self, special: Mapping[Any, Conversion], forms: Mapping[str, RecordForm]) -> None:
        """`special` goes by type hint. `forms` goes by class name, so that no class is imported before it is used."""
        self._special, self._forms = special, forms
        self.conversion: Callable[[Any], Conversion] = cache(self._conversion)

    def _conversion(self, hint: Any) -> Conversion:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint in self._special:
            return self._special[hint]
        if origin in (Union, UnionType):  # always `X | None`
            dump, load = self.conversion(arguments[0])
            return Conversion(lambda v: None if v is None else dump(v), lambda d: None if d is None else load(d))
        if origin in (tuple, frozenset):
            (dump, load), listed = self.conversion(arguments[0]), list if origin is tuple else sorted
            return Conversion(lambda v: listed(map(dump, v)), lambda d: origin(map(load, _checked(list, d))))
        if origin is Mapping:
            dump, load = self.conversion(arguments[1])
            return Conversion(partial(_map_values, dump), lambda d: _map_values(load, _checked(dict, d)))
        if hint in (str, int, bool):
            return Conversion(lambda value: value, partial(_checked, hint))
        return Conversion(lambda member: member.value, hint) if issubclass(hint, Enum) else self._record(hint)

    def _record(self, kind: type) -> Conversion:
        form = self._forms.get(kind.__name__, RecordForm())
        fields = [
            (name, *form.keys.get(name, name).rpartition(".")[::2], self.conversion(hint))
            for name, hint in get_type_hints(kind, include_extras=True).items()
        ]

        def dump(record: Any) -> Object:
            data: Object = {}
            for name, parent, key, conversion in fields:
                value, holder = conversion.dump(getattr(record, name)), data[parent] if parent else data
                if holder is not None:
                    holder.update(value if key == INLINE else {key: value})
            for key, path in form.derived.items():
                value = reduce(lambda owner, name: owner and getattr(owner, name), path.split("."), record)
                data[key] = list(value) if isinstance(value, tuple) else value
            return form.after_dump(record, data)

        def load(saved: object) -> Any:
            data, values = form.before_load(_checked(dict, saved)), {}
            for name, parent, key, conversion in fields:
                holder = (data.get(parent) or {}) if parent else data
                if key == INLINE or key in holder:  # else it is newer than the data, and keeps its default
                    values[name] = conversion.load(holder if key == INLINE else holder[key])
            return kind(**values)

        return Conversion(dump, load)


def _checked(kind: type, data: object) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"expected {kind.__name__}")
    return data


def _map_values(convert: Callable[[Any], Any], mapping: Mapping[str, Any]) -> Object:
    return {key: convert(value) for key, value in mapping.items()}
