"""The decisions of a review: which images a person has kept, rejected or relabelled.

`table` defines the file's format, `matching` says which image each row is about, `history` notices
a file that was overwritten by an older copy, and `finding` finds the files that belong to a set.
Estimators need only `decisions_for`.
"""

from rkm.io.decisions.finding import SetDecisions, check_decisions_file, decisions_for
from rkm.io.decisions.table import KEEP, REJECT

__all__ = ["KEEP", "REJECT", "SetDecisions", "check_decisions_file", "decisions_for"]
