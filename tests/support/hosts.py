"""Host objects for tests."""


class Touched(BaseException):
    """Not an `Exception`, so that nothing can swallow it."""


def _trip(*_: object) -> None:
    raise Touched


class Tripwire:
    """Raises if anything reads an attribute of it, or uses it in any way but by identity."""

    def __getattribute__(self, name: str) -> object:
        if name == "__class__":  # what isinstance() asks for
            return Tripwire
        raise Touched(name)

    __eq__ = __lt__ = __gt__ = __hash__ = __bool__ = __len__ = __iter__ = __contains__ = _trip
    __getitem__ = __call__ = __str__ = __format__ = __add__ = __radd__ = _trip
    __int__ = __index__ = __float__ = _trip
