"""Prints, as JSON, what the hdrhistogram package finds in each interval of a log."""

import json
import sys

from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader

reader = HistogramLogReader(sys.argv[1], HdrHistogram(1, 60_000_000_000, 1))
intervals = []
while (histogram := reader.get_next_interval_histogram()) is not None:
    intervals.append(
        {
            "start_ms": histogram.get_start_time_stamp(),
            "count": histogram.get_total_count(),
            "max": histogram.get_max_value(),
        }
    )
print(json.dumps(intervals))
