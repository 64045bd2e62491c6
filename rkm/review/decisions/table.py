from rkm.io.decisions.table import KEEP, REJECT, read_contents  # noqa: F401
