"""A spec's arguments and outputs: reading them, and holding values to them."""

from collections.abc import Generator, Iterator, Mapping
from itertools import count
from math import inf, isfinite
from typing import Any, Final, NamedTuple

from stageflow.cel.datatypes import UInt
from stageflow.exceptions import StageContractError, TypeDeclarationError
from stageflow.stages.spec import LOCALES, Prose
from stageflow.stages.spellings import Names
from stageflow.typesystem import ANY, Bounds, Type
from stageflow.values import MISSING, ReadOnlyDict, freeze
from stageflow.wording import closest, quote

_FIELDS_PER_PAUSE: Final = 4

BOUNDS: Final = ("enum", "minimum", "maximum", "max_length")
FIELD_KEYS: Final = ("type", "optional", "default", "description", *BOUNDS)


class Field(NamedTuple):
    """One argument or output."""

    name: str
    type: str = "any"
    """As it was written."""
    optional: bool = False
    default: Any = MISSING
    description: Prose = ""
    admits: Type = ANY
    """The type with its bounds. Null for a field that may be left out is the signature's rule."""
    schema: Mapping[str, Any] | None = None
    """Its JSON Schema, where that says more than `admits` can."""

    @property
    def required(self) -> bool:
        return self.default is MISSING and not self.optional and self.name != "*"


class Signature:
    """The rules for all of a stage's arguments, or for all of its outputs."""

    def __init__(self, noun: str, fields: dict[str, Field] | None) -> None:
        self.noun = noun
        self.fields = {"*": Field("*")} if fields is None else fields
        are_arguments = noun == "argument"
        self.required = frozenset(f.name for f in self.fields.values() if f.required)
        # An output that is missing harms nobody until a node reads it, and that node says so.
        self._enforced = self.required if are_arguments else frozenset()
        self._awaited = self._enforced
        """The names whose absence leaves `conform` something to do."""
        self._for_null = {
            f.name: f.default
            for f in self.fields.values()
            if are_arguments and f.default not in (MISSING, None) and f.admits.mismatch(None)
        }
        """Null would take such an argument out of its type and its bounds, so it means "unset"."""
        self._types = {
            f.name: f.admits.or_null() if f.optional or f.default is not MISSING else f.admits
            for f in self.fields.values()
        }
        self._unchanged = {
            name: field.admits if name in self._for_null else self._types[name]
            for name, field in self.fields.items()
        }
        """For each field, the values that `conform` passes on as they are."""

    def type_of(self, name: str) -> Type | None:
        """What a graph may give as `name`, or get; `None` if there is no such field."""
        return self._types.get(name) or self._types.get("*")

    def plainly_fits(self, values: Mapping[str, Any]) -> bool:
        """Whether `conform` would have nothing to do. Every call of a stage asks this."""
        for name, value in values.items():
            expected = self._unchanged.get(name) or self._unchanged.get("*")
            if expected is None or not (
                type(value) in expected.plain or expected.plainly_fits(value)
            ):
                return False
        for name in self._awaited:  # noqa: SIM110 - a generator would double the cost
            if name not in values:
                return False
        return True

    def conform(
        self, values: Mapping[str, Any], where: str, size_limit: float = inf
    ) -> Generator[None, None, ReadOnlyDict]:
        """The values as they are to be passed on, or `StageContractError`; in short steps."""
        if missing := self._enforced - values.keys():
            raise self.refusal(where, min(missing), " is required")
        conformed, examined = dict(values), count(1)
        for name, value in values.items():
            expected = self.type_of(name)
            if expected is None:
                raise self.refusal(where, name, " is not in the spec")
            if value is None and name in self._for_null:
                conformed[name] = self._for_null[name]
            elif not expected.plainly_fits(value):
                # A uint would bring its own arithmetic into the reservation.
                value = int(value) if type(value) is UInt else value
                # Frozen first: it cannot change between two steps, and it remembers the check.
                value = conformed[name] = freeze(value, size_limit)
                if problem := (yield from expected.examine(value)):
                    raise self.refusal(where, name, problem)
                if not next(examined) % _FIELDS_PER_PAUSE:
                    yield
        return ReadOnlyDict(conformed)

    def refusal(self, where: str, name: str, problem: str) -> StageContractError:
        error = StageContractError(f"{where}: {self.noun} {quote(name)}{problem}")
        error.field = name
        return error


def read_fields(section: str, listing: Any, names: Names) -> dict[str, Field]:
    """The fields that a spec lists under `section`."""
    fields: dict[str, Field] = {}
    for name, details in _entries(section, listing):
        if not isinstance(name, str):
            raise StageContractError(
                f"{section}: the name {name!r} is not a string; put it in quotes"
            )
        try:
            if name in fields:
                raise StageContractError("it is listed twice")
            fields[name] = _read_field(name, details, names)
        except (StageContractError, TypeDeclarationError) as error:
            raise StageContractError(f"{section}.{name}: {error}") from None
    return fields


def read_prose(declared: Any) -> Prose:
    if isinstance(declared, Mapping):
        return {str(locale): str(text) for locale, text in declared.items()}
    return "" if declared is None else str(declared)


def translate(prose: Prose | None, locale: str | None) -> Prose | None:
    """With no `locale`, prose keeps all of its translations."""
    if not isinstance(prose, Mapping):
        return prose
    if locale is None:
        return dict(prose)
    language = locale.replace("_", "-").partition("-")[0].lower()
    choices = (locale, language, LOCALES[0], *prose)
    return next((prose[choice] for choice in choices if choice in prose), "")


def unknown_key(key: Any, known: tuple[str, ...]) -> str:
    meant = closest(str(key), known)
    advice = f"did you mean '{meant}'?" if meant else f"the keys are {', '.join(known)}"
    return f"unknown key {quote(key)} ({advice})"


def _entries(section: str, listing: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(listing, dict):
        yield from listing.items()
        return
    if not isinstance(listing, list | None):
        raise StageContractError(f"{section} must be a mapping or a list, not {listing!r}")
    for entry in listing or ():
        if not isinstance(entry, dict):
            yield entry, None
        elif len(entry) > 1 and "name" in entry:
            yield entry["name"], {key: held for key, held in entry.items() if key != "name"}
        else:
            yield from entry.items()


def _read_field(name: str, details: Any, names: Names) -> Field:
    if isinstance(details, Field):
        return _with_sound_default(details)
    if not isinstance(details, dict):
        details = {"type": details}
    for key, held in details.items():
        if key not in FIELD_KEYS:
            # `{description: One, two}` has the key `two`.
            comma = "; inside {...}, quote a text that has a comma" if held is None else ""
            raise StageContractError(unknown_key(key, FIELD_KEYS) + comma)
    if not isinstance(details.get("optional"), bool | None):
        raise StageContractError(f"optional is true or false, not {quote(details['optional'])}")
    written = details.get("type")
    admits = ANY if written is None else names.read(written)
    text = written if isinstance(written, str) else str(admits)
    if bounds := {key: details[key] for key in BOUNDS if key in details}:
        admits = admits.within(_read_bounds(bounds, admits))
    default = freeze(details.get("default", MISSING))
    description = read_prose(details.get("description"))
    optional = bool(details.get("optional"))
    return _with_sound_default(Field(name, text, optional, default, description, admits))


def _with_sound_default(field: Field) -> Field:
    if field.default is MISSING or field.default is None:
        return field
    if field.name == "*":
        raise StageContractError("it stands for any other name, so it can have no default")
    if problem := field.admits.mismatch(field.default):
        raise StageContractError(f"default{problem}")
    return field


def _read_bounds(bounds: dict[str, Any], bounded: Type) -> Bounds:
    """Refuses a bound that a value of another kind could slip past, or that nothing could meet."""
    choices = bounded.choices
    has_numbers = int in choices.scalars
    has_lengths = bool(choices.scalars & {str, bytes} or choices.lists or choices.dicts)
    for key, bound in bounds.items():
        if key == "enum":
            continue
        is_length = key == "max_length"
        if choices.anything or not (has_lengths if is_length else has_numbers):
            needs = "a string, a list or a map" if is_length else "a number"
            raise StageContractError(f"{key} needs the type to be {needs}, not {bounded}")
        if is_length and (type(bound) is not int or bound < 0):
            raise StageContractError(f"{key} is a whole number from 0, not {quote(bound)}")
        if not (type(bound) is int or (type(bound) is float and isfinite(bound))):
            raise StageContractError(f"{key} is a number, not {quote(bound)}")
    if bounds.get("minimum", -inf) > bounds.get("maximum", inf):
        raise StageContractError("minimum is above maximum")
    if "enum" in bounds:
        bounds["enum"] = _read_enum(bounds["enum"], bounded)
    return Bounds(**bounds)


def _read_enum(options: Any, bounded: Type) -> tuple[Any, ...]:
    if not isinstance(options, list | tuple) or not options:
        raise StageContractError(f"enum is a list of one value or more, not {quote(options)}")
    for index, option in enumerate(options):
        if not isinstance(option, str | int | float | None):
            raise StageContractError(f"enum[{index}]: expected a scalar, got {quote(option)}")
        if problem := bounded.mismatch(option):
            advice = "; YAML needs quotes around yes, no, on and off" * isinstance(option, bool)
            raise StageContractError(f"enum[{index}]{problem}{advice}")
    return tuple(options)
