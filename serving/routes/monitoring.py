"""Health, Prometheus metrics and the access log. None of them holds a user's text."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import prometheus_client as prometheus
from flask import Blueprint, Response, current_app, g, request
from prometheus_client.core import GaugeMetricFamily

from serving.access import has_token
from serving.calls import served_models
from serving.registry import Registry

log = logging.getLogger("serving.access")

routes = Blueprint("monitoring", __name__)

LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
METHODS = ("GET", "HEAD", "POST", "OPTIONS")


class _LineWriter(logging.Handler):
    """Logs each line in one write, without a lock, which would cost a tenth of the throughput."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.descriptor = descriptor

    def handle(self, record: logging.LogRecord) -> bool:
        """Write the record to the file descriptor, ignoring write errors."""
        with suppress(OSError):  # a full disk under the log must not end the work
            os.write(self.descriptor, f"{self.format(record)}\n".encode(errors="backslashreplace"))
        return True


def log_requests_to(descriptor: int) -> None:
    """Send the access log to a file descriptor, instead of to the parent loggers."""
    log.addHandler(_LineWriter(descriptor))
    log.propagate = False


class Metrics:
    """Holds one app's Prometheus counters, histograms and gauges."""

    def __init__(self, models: Registry) -> None:
        self.models, self.registry = models, prometheus.CollectorRegistry()
        common: dict[str, Any] = {"namespace": "zoo", "registry": self.registry}
        labels = ("route", "model")
        self.requests = prometheus.Counter("requests", "Answered.", (*labels, "status"), **common)
        self.seconds = prometheus.Histogram(
            "request_seconds", "Until the answer starts.", labels, buckets=LATENCY_BUCKETS, **common
        )
        self.batch_rows = prometheus.Histogram(
            "batch_rows",
            "Inputs run together.",
            ["model"],
            buckets=[4**n for n in range(7)],
            **common,
        )
        prometheus.ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield gauges of each model's version and queue length, when Prometheus scrapes."""
        version = GaugeMetricFamily("zoo_model_version", "0 if not available.", labels=["model"])
        queue = GaugeMetricFamily("zoo_queued_requests", "Running or waiting.", labels=["model"])
        for name, served in self.models.models.items():
            version.add_metric([name], current.number if (current := served.current) else 0)
            queue.add_metric([name], served.batcher.requests)
        yield from (version, queue)


@routes.get("/healthz")
def health() -> tuple[dict[str, Any], int]:
    """Report the server's health: 503 if every model has failed, and otherwise 200."""
    models = served_models()
    states = {served.state for served in models.values()}
    status = "loading" if "loading" in states else "degraded" if "failed" in states else "ok"
    body: dict[str, Any] = {"status": "failed" if states == {"failed"} else status}
    if has_token(current_app.config["API_TOKEN"]):  # a reason may name paths
        body["models"] = {
            name: {"state": served.state, **({"error": served.error} if served.error else {})}
            for name, served in models.items()
        }
    return body, 503 if states == {"failed"} else 200


@routes.get("/metrics")
def metrics() -> Response:
    """Return the metrics in Prometheus's text format."""
    text = prometheus.generate_latest(current_app.extensions["metrics"].registry)
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


def start_clock() -> None:
    """Note when the request started, so that `record` can compute its latency."""
    g.started = time.perf_counter()


def route_name() -> str:
    """Return the matched route's pattern, for logs. The path itself could hold a user's text."""
    if request.url_rule is None:
        return "(unknown)"
    rule = request.url_rule.rule.replace("<task_name>", g.get("task", "<task>"))
    return re.sub(r"<[^<>]*:(\w+)>", r"<\1>", rule)


def record(response: Response) -> Response:
    """Add the request to the metrics and the access log, and return `response` unchanged."""
    seconds, route, model = time.perf_counter() - g.started, route_name(), g.get("model", "")
    app_metrics: Metrics = current_app.extensions["metrics"]
    app_metrics.requests.labels(route, model, response.status_code).inc()
    app_metrics.seconds.labels(route, model).observe(seconds)
    log.info(
        "%s %s %s %s %d %.0f ms",
        datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        request.remote_addr,
        request.method if request.method in METHODS else "(other)",
        route.replace("<name>", model or "<name>")
        if "<name>" in route
        else f"{route} {model}".strip(),
        response.status_code,
        1000 * seconds,
    )
    return response
