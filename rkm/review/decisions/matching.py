from rkm.io.decisions.matching import read_decisions  # noqa: F401
