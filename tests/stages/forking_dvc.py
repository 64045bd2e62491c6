"""DVC's command line, which forks each stage's Python where it would start one through a shell."""

import sys

from dvc.cli import main
from dvc.stage import run
from dvc.stage.exceptions import StageCmdFailedError

from tests.processes import Python


def fork_stage(executable, command, cwd, env, **_):
    program, *arguments = command.split()
    assert program == "python"
    stage = Python(*arguments, cwd=cwd, env=env, start_method="fork")
    print(stage.finish(None), flush=True)
    if stage.process.exitcode:
        raise StageCmdFailedError(command, stage.process.exitcode)


run._run = fork_stage
sys.exit(main(sys.argv[1:]))
