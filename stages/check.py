"""Stop on any bad parameter before DVC removes an output to rebuild it, and hash the user's files.

DVC reruns a stage only for the keys that it lists, so a stray key would otherwise go unseen.
"""

from stages.support.manifests import write_manifest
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
    write_manifest("images", data.path)
    write_manifest("test_images", data.test_path)
    write_manifest("foreign_images", params.contaminate.path)


if __name__ == "__main__":
    run(main)
