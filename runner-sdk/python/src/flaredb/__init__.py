"""Run Apache Beam pipelines on FlareDB: `--runner=flaredb.FlareRunner [--job_endpoint=HOST:PORT]`.

With no endpoint, the job goes to the server that `flare up` started, or else to an embedded one.
"""

from flaredb._errors import FlareError
from flaredb._result import FlareResult
from flaredb._runner import FlareRunner

__all__ = ["FlareError", "FlareResult", "FlareRunner"]
