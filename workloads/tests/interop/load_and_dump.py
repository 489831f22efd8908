"""Loads ringlab's bytes with the real libraries, and writes the same batches with them.

The folder has CASE.rows, with the values as JSON, and CASE.SERIALIZER.TYPE.ours.
Beside each of the latter goes a .theirs, and a .twice in which every record is there twice.
"""

import json
import sys
from pathlib import Path


def forbid_connections(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        raise RuntimeError(f"this check needs no network, but made a {event}")


def check(folder):
    import formats
    import ray

    for rows_file in folder.glob("*.rows"):
        rows = json.loads(rows_file.read_bytes())
        batches = {name: formats.make_batch(name, rows) for name in formats.CLASSES}
        # Text tells 1 from 1.0 and 0.0 from -0.0, which == does not.
        expected = repr(rows)
        for ours in folder.glob(f"{rows_file.stem}.*.ours"):
            _, serializer, payload_type, _ = ours.name.split(".")
            dumps, loads = formats.format_for(serializer, payload_type)
            batch, loaded = batches[payload_type], loads(ours.read_bytes())
            assert loaded == batch, ours.name
            assert {type(x) for x in loaded} <= {formats.CLASSES[payload_type]}, (
                ours.name
            )
            assert repr([formats.fields_of(x) for x in loaded]) == expected, ours.name
            if payload_type == "pydantic":
                assert all(x.model_fields_set == set(formats.NAMES) for x in loaded), (
                    ours.name
                )
            ours.with_suffix(".theirs").write_bytes(dumps(batch))
            ours.with_suffix(".twice").write_bytes(dumps(batch[:100] * 2))
    write_with_bytecode(folder / "bytecode", formats)
    assert not ray.is_initialized()


def write_with_bytecode(file, formats):
    """Writes what Ray's own msgpack hook does, which embeds the loader's code."""
    model = formats.CLASSES["pydantic"]
    formats.CONTEXT._register_cloudpickle_serializer(
        model,
        lambda record: formats.msgpack.packb(record.model_dump()),
        lambda data: model(**formats.msgpack.unpackb(data)),
    )
    file.write_bytes(formats.ray_dumps([model()]))


sys.addaudithook(forbid_connections)
check(Path(sys.argv[1]))
