"""The types of the arrays that the modules hand each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Layer = tuple[Array, Floats]  # weights, inputs × outputs, and bias; ReLU follows all but the last
