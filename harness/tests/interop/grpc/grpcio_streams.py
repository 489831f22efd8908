"""Serves lab.Feed over TLS, with reflection, from cert.pem and key.pem.

`Follow` sends `count` messages of `size` bytes, `pause` apart. `Chat` answers each message, and
`Collect` answers once. SIGTERM makes it print how many messages each has had and sent, as JSON.
"""

import json
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    message_factory,
)
from google.protobuf.text_format import Parse
from grpc_reflection.v1alpha import reflection

FILE = """
name: "feed.proto" package: "lab" syntax: "proto3" dependency: "google/protobuf/duration.proto"
message_type {
  name: "Ask"
  field { name: "count" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
  field { name: "size" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL }
  field { name: "pause" number: 3 type_name: ".google.protobuf.Duration" label: LABEL_OPTIONAL }
}
service {
  name: "Feed"
  method { name: "Follow" input_type: "Ask" output_type: "Ask" server_streaming: true }
  method { name: "Collect" input_type: "Ask" output_type: "Ask" client_streaming: true }
  method {
    name: "Chat" input_type: "Ask" output_type: "Ask" client_streaming: true server_streaming: true
  }
}
"""
assert duration_pb2.DESCRIPTOR.name in FILE
pool = descriptor_pool.Default()
pool.Add(Parse(FILE, descriptor_pb2.FileDescriptorProto()))
Ask = message_factory.GetMessageClass(pool.FindMessageTypeByName("lab.Ask"))
events = []


def follow(ask, _):
    for _ in range(ask.count):
        time.sleep(ask.pause.ToNanoseconds() / 1e9)
        events.append("followed")
        yield bytes(ask.size)


def chat(asks, _):
    for _ in asks:
        events.append("chatted")
        yield b""


def collect(asks, _):
    events.extend("collected" for _ in asks)
    return b""


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
methods = {
    "Follow": grpc.unary_stream_rpc_method_handler(follow, Ask.FromString),
    "Chat": grpc.stream_stream_rpc_method_handler(chat, Ask.FromString),
    "Collect": grpc.stream_unary_rpc_method_handler(collect, Ask.FromString),
}
server = grpc.server(
    ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("lab.Feed", methods)]
)
reflection.enable_server_reflection(["lab.Feed"], server)
pair = (Path("key.pem").read_bytes(), Path("cert.pem").read_bytes())
port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
server.start()
print(f"listening on 127.0.0.1:{port}", flush=True)
signal.sigwait([signal.SIGTERM])
server.stop(grace=10).wait()
print(json.dumps(Counter(events)))
