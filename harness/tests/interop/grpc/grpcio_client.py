"""Checks `ringlab serve grpc --state state` with grpcio.

Usage: grpcio_client.py CHECK RINGLAB ADDRESS PID
"""

import json
import os
import signal
import subprocess
import sys
import time
import uuid

import grpc
from google.protobuf import descriptor_pool, message_factory
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

CHECK, RINGLAB, ADDRESS, PID = sys.argv[1:]
PATIENCE = 30
# Ends a check that hangs, even in Python's own exit.
signal.alarm(3 * PATIENCE)
CALL = "/ray.serve.UserDefinedService/__call__"
HINT = "Ping /ray.serve.RayServeAPIService/ListApplications for available applications."
REFUSAL = (
    "Request dropped due to backpressure"
    " (num_queued_requests=1, max_queued_requests=1)."
)


def connect():
    """A channel with a connection of its own."""
    options = {"grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0}
    return grpc.insecure_channel(ADDRESS, options.items())


REFLECTED = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(connect()))


def ray_type(name):
    found = REFLECTED.FindMessageTypeByName(f"ray.serve.{name}")
    return message_factory.GetMessageClass(found)


Request, Response = ray_type("UserDefinedMessage"), ray_type("UserDefinedResponse")


def call(name, channel=None, timeout=PATIENCE, metadata=()):
    channel = channel or connect()
    method = channel.unary_unary(CALL, Request.SerializeToString, Response.FromString)
    future = method.future(Request(name=name), timeout=timeout, metadata=metadata)
    # A channel that nothing refers to may be closed.
    future.channel = channel
    return future


def ray_api(method):
    reply_type = ray_type(f"{method}Response")
    path = f"/ray.serve.RayServeAPIService/{method}"
    with connect() as channel:
        stub = channel.unary_unary(path, None, reply_type.FromString)
        return stub.future(b"", timeout=PATIENCE).result()


def failure(action):
    try:
        reply = action()
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError(f"the call was answered with {reply}")


def endpoints(words):
    command = [RINGLAB, "endpoints", *words.split(), "--state", "state"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def wait_for(look, expected):
    deadline = time.monotonic() + PATIENCE
    while (found := look()) != expected:
        assert time.monotonic() < deadline, f"{found} never became {expected}"
        time.sleep(0.01)


def occupancy():
    [endpoint] = json.loads(endpoints("list --format json"))
    return endpoint["ongoing"], endpoint["queued"]


def hold_with_limits_of_one():
    endpoints("set app --route / --max-ongoing-requests 1 --max-queued-requests 1")
    endpoints("hold app")


def backpressure():
    hold_with_limits_of_one()
    first = call("hi-1")
    wait_for(occupancy, (1, 0))
    time.sleep(0.1)
    assert not first.done()

    burst = [call("hi-err") for _ in range(10)]
    wait_for(lambda: sum(each.done() for each in burst), 9)
    assert occupancy() == (1, 1)
    [waiting] = [each for each in burst if not each.done()]
    refusals = [failure(each.result) for each in burst if each is not waiting]
    assert refusals == [(StatusCode.RESOURCE_EXHAUSTED, REFUSAL)] * 9, refusals
    assert not first.done()

    endpoints("release app")
    assert (first.result().greeting, waiting.result().greeting) == ("hi-1", "hi-err")
    assert occupancy() == (0, 0)


def deadlines():
    hold_with_limits_of_one()
    channel = connect()
    running = call("running", channel, timeout=4)
    wait_for(occupancy, (1, 0))
    waiting = call("waiting", channel, timeout=0.2)
    assert failure(waiting.result)[0] == StatusCode.DEADLINE_EXCEEDED
    wait_for(lambda: occupancy()[1], 0)
    patient = call("patient", channel)
    assert failure(running.result)[0] == StatusCode.DEADLINE_EXCEEDED
    wait_for(occupancy, (1, 0))
    endpoints("release app")
    assert patient.result().greeting == "patient"


def cancellation():
    hold_with_limits_of_one()
    for give_up in (lambda each: each.cancel(), lambda each: each.channel.close()):
        # These would outlast every wait, so no deadline frees their places.
        running = call("running", timeout=None)
        wait_for(occupancy, (1, 0))
        waiting = call("waiting", timeout=None)
        wait_for(occupancy, (1, 1))
        give_up(waiting)
        wait_for(occupancy, (1, 0))
        give_up(running)
        wait_for(occupancy, (0, 0))


def applications():
    def to(*names):
        return call("hi", metadata=[("application", name) for name in names]).result()

    endpoints("set first --route /first")
    assert to().greeting == to("wrong").greeting == "hi"
    endpoints("set second --route /second")
    assert to("first").greeting == to("wrong", "second").greeting == "hi"
    unknown = (StatusCode.NOT_FOUND, f"Application '100%' not found. {HINT}")
    assert failure(lambda: to("100%")) == unknown
    unset = (StatusCode.NOT_FOUND, f"Application metadata not set. {HINT}")
    assert failure(to) == failure(lambda: to("")) == unset
    assert ray_api("ListApplications").application_names == ["first", "second"]


def request_ids():
    def id_of(*metadata):
        trailers = call("hi", metadata=metadata).trailing_metadata()
        return dict(trailers)["request_id"]

    endpoints("set app --route /")
    assert id_of(("request_id", "mine")) == "mine"
    made = {id_of(), id_of(), id_of(("request_id", ""))}
    assert len(made) == 3
    for text in made:
        assert (str(uuid.UUID(text)), uuid.UUID(text).version) == (text, 4)


def messages():
    endpoints("set app --route /")
    channel = connect()
    # Bytes, since the reflected types would agree with any field numbers.
    raw = channel.unary_unary(CALL)
    assert raw(b"\x0a\x02hi\x12\x01x\x18\x15", PATIENCE) == b"\x0a\x02hi\x10\x2a"
    assert failure(lambda: raw(b"\x0a\x7f", PATIENCE))[0] == StatusCode.INTERNAL
    absent = channel.unary_unary("/ray.serve.UserDefinedService/Absent")
    assert failure(lambda: absent(b"", PATIENCE))[0] == StatusCode.UNIMPLEMENTED

    # The field's key and length take 5 bytes.
    longest = "x" * ((4 << 20) - 5)
    oversize = call(longest + "x", channel)
    assert failure(oversize.result)[0] == StatusCode.RESOURCE_EXHAUSTED
    assert call(longest, channel).result().greeting == longest


def address_lists():
    endpoints("set app --route /")
    options = {"grpc.enable_http_proxy": 0, "grpc.default_authority": "ringlab"}
    channel = grpc.insecure_channel(f"ipv4:{ADDRESS},{ADDRESS}", options.items())
    assert call("listed", channel).result().greeting == "listed"


def health():
    def status(service):
        request = health_pb2.HealthCheckRequest(service=service)
        return stub.Check(request, timeout=PATIENCE).status

    stub = health_pb2_grpc.HealthStub(connect())
    empty = (StatusCode.UNAVAILABLE, "Route table is not populated yet.")
    assert failure(lambda: ray_api("Healthz")) == empty
    assert failure(lambda: ray_api("ListApplications")) == empty
    endpoints("set app --route /")
    assert ray_api("Healthz").message == "success"
    assert status("") == health_pb2.HealthCheckResponse.SERVING
    assert failure(lambda: status("no.such.Service"))[0] == StatusCode.NOT_FOUND


def reflection():
    """The standard messages are described as in the files that grpcio ships."""

    def outline(message):
        return [
            (
                (field.name, field.json_name, field.number),
                (field.type, field.is_repeated),
                field.message_type and field.message_type.full_name,
                field.enum_type
                and [(v.name, v.number) for v in field.enum_type.values],
                field.containing_oneof and field.containing_oneof.name,
            )
            for field in message.fields
        ]

    standard = [
        *reflection_pb2.DESCRIPTOR.message_types_by_name.values(),
        health_pb2.HealthCheckRequest.DESCRIPTOR,
        health_pb2.HealthCheckResponse.DESCRIPTOR,
    ]
    for message in standard:
        ours = REFLECTED.FindMessageTypeByName(message.full_name)
        assert outline(ours) == outline(message), message.full_name


def drain():
    endpoints("set app --route / --service-time 3s")
    states = []
    # Python would never exit with a channel that is open and subscribed to.
    with connect() as channel:
        channel.subscribe(states.append)
        running = call("running", channel)
        wait_for(occupancy, (1, 0))
        wait_for(lambda: states[-1:], [grpc.ChannelConnectivity.READY])
        os.kill(int(PID), signal.SIGTERM)
        # Only a GOAWAY takes a connection out of use while its call goes on.
        wait_for(lambda: states[-1], grpc.ChannelConnectivity.IDLE)
        late = failure(call("late", channel).result)
        assert late[0] == StatusCode.UNAVAILABLE, late
        assert not running.done(), "the late call had to wait for the end of the drain"
        assert running.result().greeting == "running"


globals()[CHECK]()
