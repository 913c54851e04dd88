"""Pickling of methods and fitted models."""

import io
import marshal
import sys
from types import CodeType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file names of code objects, which tracebacks need, and accepts parametrized torch modules."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(value):
            return _create_instance, (type(value),), vars(value)
        return super().reducer_override(value)


def serialize_object(value: object) -> bytes:
    """Return `value` as bytes that `pickle.loads` reads. Functions and classes need not be importable."""
    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()


def measure_serialized_size(value: object) -> int:
    """Return the length in bytes of `serialize_object(value)`, without holding those bytes in memory."""
    counter = _ByteCounter()
    Pickler(counter).dump(value)
    return counter.byte_count


class _ByteCounter:
    byte_count = 0

    def write(self, data: bytes) -> None:
        self.byte_count += memoryview(data).nbytes


def _create_instance(instance_type: type) -> object:
    return object.__new__(instance_type)
