"""The server's counts and times, in the text that Prometheus reads."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

from risk_pipeline.decisions.policy import DECISIONS
from risk_pipeline.scoring import versions
from risk_pipeline.server.service import Service
from risk_pipeline.store.journal import Unavailable

BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0)  # seconds


class Metrics:
    def __init__(self) -> None:
        self.decisions = Counter(dict.fromkeys(DECISIONS, 0))
        self._statuses = Counter(dict.fromkeys((200, 400, 415, 422, 500, 503), 0))
        self._buckets, self._seconds = [0] * (len(BUCKETS) + 1), 0.0

    def observe(self, status: int, seconds: float) -> None:
        self._statuses[status] += 1
        self._buckets[bisect_left(BUCKETS, seconds)] += 1
        self._seconds += seconds

    def text(self, service: Service) -> str:
        return "".join(f"{line}\n" for family in self._families(service) for line in _lines(*family))

    def _families(self, service: Service) -> Iterator[tuple[str, str, str, Mapping[str, float]]]:
        def by(label: str, values: Mapping, ending: str = "") -> dict[str, float]:
            return {f'{ending}{{{label}="{name}"}}': value for name, value in values.items()}

        within = dict(zip([*BUCKETS, "+Inf"], accumulate(self._buckets), strict=True))
        times = by("le", within, "_bucket") | {"_sum": self._seconds, "_count": within["+Inf"]}
        yield "requests_total", "counter", "Requests to score a row.", by("status", self._statuses)
        yield "request_seconds", "histogram", "The time from such a request to its answer.", times
        yield "decisions_total", "counter", "Answers that were given.", by("decision", self.decisions)
        yield "repeats_total", "counter", "Rows whose id had been answered before.", {"": service.repeats}
        yield "waiting_requests", "gauge", "Rows that wait to be scored.", {"": service.waiting}
        with suppress(Unavailable):
            route, problems = service.issuer.route, len(service.problems) + bool(service.failure)
            yield "problems", "gauge", "Changes that could not be taken up. /api/status names them.", {"": problems}
            yield (
                "model_version",
                "gauge",
                "The version that scores.",
                {"": versions.scoring(route.snapshot)[""].number},
            )
            for name, instant in route.freshness().items():
                about = f"The time of the newest row {'of the last night' if name == 'stored_until' else 'in history'}."
                yield f"{name}_seconds", "gauge", about, {"": instant / 1e6}


def _lines(name: str, kind: str, about: str, samples: Mapping[str, float]) -> list[str]:
    name = f"risk_pipeline_{name}"
    return [f"# HELP {name} {about}", f"# TYPE {name} {kind}", *(f"{name}{k} {v}" for k, v in samples.items())]
