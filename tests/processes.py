"""New Python processes that start in a moment.

Importing torch and the other large libraries takes longer than most tests' work. So each process
is forked from a server that has imported them, and that imports nothing of this project. A test of
what is imported, or of how the interpreter starts or ends, needs `subprocess` instead.
"""

import gc
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).parents[1]
LIBRARIES = [
    "torch._dynamo",
    "timm",
    "transformers.models.dinov2.modeling_dinov2",
    "sklearn.ensemble",
    "sklearn.mixture",
    "matplotlib.figure",
    "pydantic.main",
    "dvc.cli.parser",
    "dvc.repo.experiments",
    "dvc.utils.hydra",
]
multiprocessing.set_forkserver_preload(LIBRARIES)


class Python:
    """Runs `python -m module ...`, `python -c code ...` or `python file ...`, on one thread."""

    def __init__(self, *arguments, cwd=None, env=None, start_method="forkserver"):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115, since `finish` closes it
        given = list(map(str, arguments)), cwd or Path.cwd(), dict(env or os.environ)
        context = multiprocessing.get_context(start_method)
        self.process = context.Process(target=_run, args=(*given, self._log.name))
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):
            self.process.start()

    def finish(self, status=0):
        """Return all that it prints, once it has ended with this status. None allows any."""
        self.process.join(600)
        self.process.kill()
        with self._log:
            output = self._log.read().decode()
        assert status in (None, self.process.exitcode), output
        return output


def start_job(commands, variables):
    """Start each command as one process of a job, as torchrun does, with its own `variables`."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    common = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    common["WORLD_SIZE"] = str(len(commands))
    return [
        Python(*command, env=common | {"RANK": str(rank)} | own)
        for rank, (command, own) in enumerate(zip(commands, variables, strict=True))
    ]


def _run(arguments, folder, variables, log):
    gc.freeze()  # Otherwise a collection would copy all the server's memory.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    with Path(log).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.path[:0] = [str(folder), str(ROOT)]
    sys.argv = arguments[1:] if arguments[0] in ("-m", "-c") else arguments
    if arguments[0] == "-m":
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        exec(sys.argv[0], {"__name__": "__main__"})
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
