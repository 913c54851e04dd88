"""Arrays inside JSON, as "TYPE SHAPE DATA" with the data little-endian, deflated and Base64-encoded."""

import base64
import binascii
import math
import zlib
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

MAX_ARRAY_BYTES = 2**29  # for all arrays of one file, decompressed


@dataclass
class ByteCounter:
    """Validation context that sums the decompressed size of all arrays in one file."""

    total: int = 0


def _build_array_codec(dtype_name: str, dimension_count: int) -> tuple[PlainValidator, PlainSerializer]:
    dtype = np.dtype(dtype_name)
    type_name = dtype.name  # slow to look up
    type_error_message = f"expected a {dimension_count}-dimensional array of {type_name}"

    def decode_array(value: Any, info: ValidationInfo) -> NDArray[Any]:
        if isinstance(value, np.ndarray):
            if value.ndim != dimension_count:
                raise ValueError(type_error_message)
            return value.astype(dtype, copy=False)
        stored_type_name, shape_text, data = str(value).split(" ")
        shape = [int(size) for size in shape_text.split("x")]
        if stored_type_name != type_name or len(shape) != dimension_count or min(shape) < 1:
            raise ValueError(type_error_message)
        byte_count = math.prod(shape) * dtype.itemsize
        counter = info.context or ByteCounter()
        counter.total += byte_count
        if counter.total > MAX_ARRAY_BYTES:
            raise ValueError(f"its arrays unpack to more than the limit of {MAX_ARRAY_BYTES >> 20} MiB")
        decompressor = zlib.decompressobj()
        try:
            buffer = decompressor.decompress(binascii.a2b_base64(data), byte_count + 1)
        except zlib.error as error:
            raise ValueError(f"the array is corrupt: {error}") from error
        if len(buffer) != byte_count or not decompressor.eof:
            raise ValueError("the array is corrupt: its data do not match its shape")
        return np.ndarray(shape, dtype, buffer)

    def encode_array(array: NDArray[Any]) -> str:
        data = base64.b64encode(zlib.compress(array.astype(dtype).tobytes(), 1)).decode()
        return f"{type_name} {'x'.join(map(str, array.shape))} {data}"

    return PlainValidator(decode_array), PlainSerializer(encode_array, when_used="json")


Indices = Annotated[NDArray[np.int32], *_build_array_codec("<i4", 1)]
Vector = Annotated[NDArray[np.float32], *_build_array_codec("<f4", 1)]
Matrix = Annotated[NDArray[np.float32], *_build_array_codec("<f4", 2)]
HalfMatrix = Annotated[NDArray[np.float16], *_build_array_codec("<f2", 2)]
