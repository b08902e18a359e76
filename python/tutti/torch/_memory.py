"""Whether two tensors share memory."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor


def storage_of(tensor: Tensor) -> int:
    """A number that is equal for the views of one tensor. A sparse tensor has no storage, and stands for itself."""
    return int(tensor._cdata if tensor.is_sparse else tensor.untyped_storage().data_ptr())


class Region:
    """The memory that a tensor has now. It stays alive, even if the program gives the tensor other memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor if tensor.is_sparse else tensor.detach()
        self.storage = storage_of(tensor)

    def overlaps(self, other: "Region") -> bool:
        """Both have the same storage. Two columns of a matrix do not overlap."""
        if self._tensor.is_sparse:
            return True
        try:
            return np.shares_memory(self._array, other._array, max_work=10_000)  # type: ignore[arg-type]
        except RuntimeError:  # NumPy has given up
            return True

    @cached_property
    def _array(self) -> np.ndarray[Any, Any]:
        """The same elements, without their dtype, which NumPy may lack."""
        tensor, size = self._tensor, self._tensor.element_size()
        interface = {
            "version": 3,
            "data": (tensor.data_ptr(), True),
            "typestr": f"|V{size}",
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * size for stride in tensor.stride()),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))
