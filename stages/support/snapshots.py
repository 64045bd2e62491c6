"""Snapshots of a model's weights during training, from which its held-out curve is measured.

They let a later stage measure the curve, so that no stage that trains has to read a test image.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.io import checkpoint
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import History

# By default a stage takes at most this many snapshots, and this many epochs apart at least. More
# give a finer curve, but each is half the size of a model and has to be measured.
MAX_SNAPSHOTS, MIN_SPACING = 4, 5


class SnapshotTrainer(Trainer[Model]):
    """A trainer that also writes the model's weights down, `spacing` epochs apart.

    They lie beside the resume file until `collect` joins them, so a resumed run has them all. The
    last epoch gets none, since the finished model stands for it.
    """

    def __init__(
        self,
        model: Model,
        images: Tensor,
        schedule: Schedule,
        history: History,
        resume_file: Path,
        spacing: int | None,
    ) -> None:
        super().__init__(model, images, schedule, history, resume_file)
        spacing = spacing or max(MIN_SPACING, -(-schedule.epochs // (MAX_SNAPSHOTS + 1)))
        epochs = (len(history) + done for done in range(spacing, schedule.epochs, spacing))
        self.paths = {epoch: resume_file.with_suffix(f".epoch{epoch}") for epoch in epochs}

    def run_until(
        self, stop: int, label: str, after_epoch: Callable[[], None] = lambda: None
    ) -> None:
        def then_take_snapshot() -> None:
            after_epoch()
            if len(self.history) in self.paths:
                self._take_snapshot(self.paths[len(self.history)])

        super().run_until(stop, label, then_take_snapshot)

    def collect(self, target: Path) -> None:
        """Join the snapshots in one file, which `read_snapshots` opens."""
        groups: dict[str, checkpoint.Tensors] = {}
        for path in self.paths.values():
            groups |= checkpoint.read(path)[0]
        checkpoint.write(target, groups, {"epochs": list(self.paths)})

    def _take_snapshot(self, path: Path) -> None:
        # Half precision halves the file. The buffers keep theirs, since they may be large numbers.
        learnt = dict(self.model.named_parameters())
        state = self.model.state_dict()
        state |= {name: state[name].half() for name in learnt}
        epoch = len(self.history)
        groups = {f"model{epoch}": state, f"images{epoch}": {"weights": self.weights}}
        checkpoint.write(path, groups, {})


def read_snapshots(path: Path) -> Iterator[tuple[int, checkpoint.Tensors, Tensor]]:
    """Yield each snapshot's epoch, the model's state, and the training images' weights."""
    groups, settings = checkpoint.read(path)
    for epoch in settings["epochs"]:
        yield epoch, groups[f"model{epoch}"], groups[f"images{epoch}"]["weights"]
