"""A person's word on each training image, from the table of `rkm review`: keep, reject or none."""

import json

import numpy as np

from rkm.io.decisions.matching import read_decisions
from rkm.io.names import Index
from stages.support import files
from stages.support.runner import run
from stages.support.schema import UNSET, Params


def main(params: Params) -> None:
    words = []
    if params.data.decisions != UNSET:
        decided = read_decisions(params.data.decisions, Index(params.data.path))
        names = json.loads(files.train_names(params.dataset).read_bytes())["names"]
        words = [decided[name].decision if name in decided else "" for name in names]
        print(f"Training images kept: {words.count('keep')}. Rejected: {words.count('reject')}.")
    files.write_array(files.DECISIONS, np.array(words, str))


if __name__ == "__main__":
    run(main)
