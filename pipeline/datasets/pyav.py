"""What differs between the versions of PyAV. It lies in this layer, the lowest that opens videos."""

from typing import Any

import av

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
OPEN_OPTIONS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
