"""A loopback OTLP collector, for the real exporters to talk to."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector:
    def __init__(self):
        self.url, self.spans, self.metrics, self.services, self.headers = "", [], set(), set(), {}
        self.flowing = threading.Event()
        self.flowing.set()

    def take(self, path, body):
        self.flowing.wait(30)
        if "metrics" in path:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.metrics |= {m.name for scope in resource.scope_metrics for m in scope.metrics}
            return
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.services.add(attributes(resource.resource)["service.name"])
            self.spans += (span for scope in resource.scope_spans for span in scope.spans)


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


@contextmanager
def http_collector(status=200):
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path in ("/v1/traces", "/v1/metrics")
            collector.headers |= self.headers
            collector.take(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        collector.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.flowing.set()
            server.shutdown()


@contextmanager
def grpc_collector():
    collector = Collector()

    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            collector.headers |= dict(call.invocation_metadata)
            return grpc.unary_unary_rpc_method_handler(
                lambda body, _: collector.take(call.method, body) or b""
            )

    with ThreadPoolExecutor(2) as threads:
        server = grpc.server(threads, [Handler()])
        collector.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield collector
        finally:
            collector.flowing.set()
            server.stop(0).wait()
