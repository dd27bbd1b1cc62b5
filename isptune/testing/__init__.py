"""Conformance checks. isptune runs them over each of its tables, and you can run them on your own parts.

Each raises AssertionError with the obligation that was broken.
"""

from isptune.testing.dataset import check_dataset, check_source
from isptune.testing.export import check_format
from isptune.testing.isp import check_isp
from isptune.testing.metric import check_metric
from isptune.testing.proxy import check_proxy

__all__ = ["check_dataset", "check_format", "check_isp", "check_metric", "check_proxy", "check_source"]
