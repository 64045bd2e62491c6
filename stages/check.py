"""Stop on any bad parameter before DVC removes an output to rebuild it.

DVC reruns a stage only for the keys that it lists, so a stray key would otherwise go unseen.
"""

from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    print(f"Parameters, with the preset of {params.dataset} filled in:")
    for name, value in params:
        print(f"  {name}: {value}")


if __name__ == "__main__":
    run(main)
