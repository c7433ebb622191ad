"""Between Arrow's columns and the values of a model. The first axis of an array is the row."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caffe2_lite import Error

Array = np.ndarray[Any, Any]


def to_array(column: pa.ChunkedArray, name: str) -> Array | None:
    """Each level of lists becomes an axis. None if the lists of some level differ in length."""
    values = column.combine_chunks()
    shape = [len(values)]
    while True:
        if values.null_count > 0:
            raise Error(f'the column "{name}" has a null')
        if not isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            break
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(lengths) > 1:
            return None
        shape += lengths or [0]
        values = values.flatten()
    if isinstance(values, pa.FixedShapeTensorArray):
        array: Array = values.to_numpy_ndarray()
    else:
        array = values.to_numpy(zero_copy_only=False)
    if array.dtype == object and array.size > 0 and isinstance(array.flat[0], np.ndarray):  # Ray's ragged tensors.
        return np.stack(list(array)) if len({row.shape for row in array}) == 1 else None
    return array.reshape(*shape, *array.shape[1:])


def to_column(value: Any, name: str, rows: int) -> pa.Array:
    """Lists of free length, so that all batches have one schema. A sequence of maps becomes structs."""
    if isinstance(value, list) and len(value) == rows and all(isinstance(row, dict) for row in value):
        return pa.array([{str(key): item for key, item in row.items()} for row in value])
    if not isinstance(value, np.ndarray) or value.shape[:1] != (rows,):
        found = f"has the shape {value.shape}" if isinstance(value, np.ndarray) else "is no tensor"
        raise Error(f'the result "{name}" {found}, but must have an entry for each of {rows} rows')
    is_numpys_own = value.dtype.isbuiltin == 1
    column = pa.array(value.ravel() if is_numpys_own else value.astype(np.float32).ravel())
    for axis in reversed(range(1, value.ndim)):
        offsets = np.arange(np.prod(value.shape[:axis]) + 1) * value.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), column)
    return column
