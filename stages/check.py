"""Stop on any bad parameter before DVC removes an output to rebuild it.

DVC reruns a stage only for the keys that it lists, so a stray key would otherwise go unseen.
"""

from pathlib import Path

from stages.support.runner import run
from stages.support.schema import UNSET, Params
from stages.support.truth import listed_files


def main(params: Params) -> None:
    print(f"Parameters, with the preset of {params.dataset} filled in:")
    for name, value in params:
        print(f"  {name}: {value}")
    data = params.data
    if data.truth != UNSET:  # so that a slip in it costs no training; nothing is passed on
        listed_files(data)
    for path in {data.path, data.test_path, params.contaminate.path} - {UNSET}:
        place = path.resolve()
        if place.is_relative_to(Path.cwd()) and not place.is_relative_to(Path.cwd() / "data"):
            print(f"Warning: `dvc exp run` would commit {path} to Git. Move it into data/ or away.")


if __name__ == "__main__":
    run(main)
