"""Serves /lab.Moody/Call, which refuses some calls and fails some, on four streams.

It wants the body `ping` and the metadata `tenant: lab`. SIGTERM makes it print how many
calls it ended with each status, as JSON. An argument says where to listen.
"""

import itertools
import json
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc import StatusCode

MOODS = itertools.cycle(
    [StatusCode.OK] * 7
    + [StatusCode.RESOURCE_EXHAUSTED] * 3
    + [StatusCode.ABORTED] * 2
    + [StatusCode.INTERNAL]
)
counts = Counter()


def answer(request, context):
    is_as_sent = (
        request == b"ping"
        and ("tenant", "lab") in context.invocation_metadata()
        and 0 < context.time_remaining() < 31
    )
    status = next(MOODS) if is_as_sent else StatusCode.INVALID_ARGUMENT
    counts[status.name] += 1
    if status != StatusCode.OK:
        context.abort(status, "not now: 100% busy")
    return b"pong"


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
handler = grpc.method_handlers_generic_handler(
    "lab.Moody", {"Call": grpc.unary_unary_rpc_method_handler(answer)}
)
# Overload protection counts a closed stream until Python frees it, and so now and then refuses
# a call that is within the limit. Without it, a refusal is the client's fault.
options = [("grpc.max_concurrent_streams", 4), ("grpc.http.overload_protection", 0)]
# One worker, so that the counts need no lock.
server = grpc.server(ThreadPoolExecutor(1), [handler], options=options)
port = server.add_insecure_port(sys.argv[1] if sys.argv[1:] else "127.0.0.1:0")
server.start()
print(f"listening on 127.0.0.1:{port}", flush=True)
signal.sigwait([signal.SIGTERM])
server.stop(grace=10).wait()
print(json.dumps(counts))
