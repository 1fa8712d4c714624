"""One network's settings, as a kernel takes them."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..arithmetic import Float, Int
from ..constants import Constants, unpack
from ..formulas import LearningRule
from .forms import form_of
from .memory import Floats, Ints, Struct

if TYPE_CHECKING:
    Settings: TypeAlias = Any
else:
    # The fields of `Constants` behind one pointer, for a long tuple is slow to compile.
    _KINDS = {Float: np.float32, Int: np.int32}
    _FIELDS = {name: _KINDS.get(kind, Floats) for name, kind in Constants.__annotations__.items()}
    # `depth` is a row's bytes for each pixel. With `all_learn`, an input's spike changes the
    # weights of neurons that have not fired.
    _FIELDS |= {"depth": int, "all_learn": int}
    Settings = type("Settings", (Struct,), {"__annotations__": _FIELDS})


def new_settings(floats: Floats, integers: Ints, learning: LearningRule, depth: int) -> Settings:
    """It also has the `form` of the kernel that takes it."""
    c = unpack(floats, integers)
    return Settings(
        **c._asdict() | {"named": np.array(c.named, np.float32)},
        depth=depth,
        all_learn=c.learns_on_pre and learning.on_pre.needs_no_trace,
        form=form_of(c, learning),
    )
