"""What is taken is a handle, and is given back once."""

from typing import Self


class Handle:
    __slots__ = ("released",)

    released: bool

    def release(self) -> None:
        if self.released:
            raise RuntimeError(f"this {type(self).__name__} has already been released")
        self.released = True
        self._give_back()

    def _give_back(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
