"""Each of ringlab's serializers, as the real Python libraries write and read it."""

import copy
import dataclasses
import importlib
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import msgpack
import ray
from ray._private.serialization import SerializationContext
from ray.serve._private.benchmarks.serialization import common

Fields = dict[str, Any]
CLASSES = {
    "pydantic": common.PayloadPydantic,
    "dataclass": common.PayloadDataclass,
    "dict": dict,
}
NAMES = [field.name for field in dataclasses.fields(common.PayloadDataclass)]
SCHEMA = Path(__file__).resolve().parents[1] / "src/ray/codec/batch.proto"
RAY_HEADER = 9
CONTEXT = SerializationContext(None)


class Format(NamedTuple):
    dumps: Callable[[list[Any]], bytes]
    loads: Callable[[bytes], list[Any]]


def fields_of(record: Any) -> Fields:
    return record if isinstance(record, dict) else vars(record)


def make_batch(payload_type: str, rows: list[Fields]) -> list[Any]:
    """Equal neighbours are deep copies, as in Ray's benchmark, and so share their strings."""
    batch: list[Any] = []
    for index, row in enumerate(rows):
        if index and row == rows[index - 1]:
            batch.append(copy.deepcopy(batch[-1]))
        else:
            batch.append(CLASSES[payload_type](**{name: row[name] for name in NAMES}))
    return batch


def ray_dumps(batch: list[Any]) -> bytes:
    data: bytes = CONTEXT.serialize(batch).to_bytes()
    return data


def ray_loads(data: bytes) -> list[Any]:
    """Ray's own entry point takes only a cluster's buffers, so this calls the readers under it."""
    unpacker = msgpack.Unpacker()
    unpacker.feed(data[:RAY_HEADER])
    body_end = RAY_HEADER + unpacker.unpack()
    pickled = bytearray(data[body_end:])
    objects = CONTEXT._deserialize_pickle5_data(pickled, None) if pickled else []
    body = data[RAY_HEADER:body_end]
    return list(ray._raylet.MessagePackSerializer.loads(body, objects.__getitem__))


class Call:
    """Is pickled as a call of `function`, which may be the result of another."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*self.arguments)(*arguments)


def stand_in_dumps(batch: list[Any]) -> bytes:
    validate = Call(getattr, common.PayloadPydantic, "model_validate")
    packed = (msgpack.packb(record.model_dump()) for record in batch)
    return ray_dumps([Call(validate, Call(msgpack.unpackb, data)) for data in packed])


def compile_schema() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"-I{SCHEMA.parent}", f"--python_out={folder}", SCHEMA.name]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options], check=True
        )
        sys.path.append(folder)
        return importlib.import_module("batch_pb2")


def protobuf_of_rows() -> Format:
    batch_class = compile_schema().Batch

    def dumps(rows: list[Fields]) -> bytes:
        batch = batch_class()
        for row in rows:
            batch.records.add(
                **row,
                floats_is_none=row["floats"] is None,
                ints_is_none=row["ints"] is None,
            )
        return bytes(batch.SerializeToString())

    def value(message: Any, name: str) -> Any:
        if name in ("floats", "ints"):
            is_none = getattr(message, f"{name}_is_none")
            return None if is_none else list(getattr(message, name))
        return getattr(message, name) if message.HasField(name) else None

    def loads(data: bytes) -> list[Fields]:
        records = batch_class.FromString(data).records
        return [{name: value(message, name) for name in NAMES} for message in records]

    return Format(dumps, loads)


def json_dumps(rows: list[Fields]) -> bytes:
    return json.dumps(rows, separators=(",", ":")).encode()


WITH_CLASSES = {
    "ray": Format(ray_dumps, ray_loads),
    # Python's default protocol is 4 until 3.14.
    "pickle": Format(lambda batch: pickle.dumps(batch, 4), pickle.loads),
    "cloudpickle": Format(cloudpickle.dumps, cloudpickle.loads),
    "msgpack": Format(stand_in_dumps, ray_loads),
}
FIELDS_ONLY = {
    "plain-msgpack": Format(msgpack.packb, msgpack.unpackb),
    "protobuf": protobuf_of_rows(),
    "json": Format(json_dumps, json.loads),
}


def format_for(serializer: str, payload_type: str) -> Format:
    if serializer in WITH_CLASSES:
        return WITH_CLASSES[serializer]
    rows, make = FIELDS_ONLY[serializer], CLASSES[payload_type]
    return Format(
        lambda batch: rows.dumps([fields_of(record) for record in batch]),
        lambda data: [make(**row) for row in rows.loads(data)],
    )
