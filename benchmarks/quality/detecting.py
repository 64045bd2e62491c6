"""One case's detection figures, ours and the peers'."""

import numpy as np
import torch
from pyod.models.ecod import ECOD
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.quality.cases import Dirty
from rkm import RobustGenRKM
from rkm.genrkm import fitting
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.trained import train


def measure_detection(dirty: Dirty, fitted: RobustGenRKM, seed: int) -> list[dict[str, object]]:
    found = {"ours": (fitted.outlier_scores_, fitted.outlier_mask_)}
    found |= _on_codes(dirty.images, seed) | _peers(dirty.images, seed)
    rows = []
    for method, (scores, flagged) in found.items():
        row: dict[str, object] = {"method": method}
        if dirty.mask.any():
            row |= {"auc": roc_auc_score(dirty.mask, scores), "f1": f1_score(dirty.mask, flagged)}
        clean, labels = flagged[~dirty.mask], dirty.labels[~dirty.mask]
        worst = max(clean[labels == label].mean() for label in np.unique(labels))
        rows.append(row | {"false_flags": clean.mean(), "worst_class": worst})
    return rows


def _on_codes(images: np.ndarray, seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Follow the paper: run MCD on the codes once, here after the same warm-up as ours."""
    data = torch.from_numpy(images)
    epochs = round(fitting.default_epochs(len(data)) * fitting.WARM_UP_SHARE)
    schedule = fitting.schedule_for(len(data), 10, epochs, fitting.LEARNING_RATE, seed)
    model = train(fitting.new_model(data, 10, None, seed), data, schedule).model
    found = DetectorFitter(data, Criteria("paper"), seed).fit(model)
    return {"paper": (found.scores, found.flagged)}


def _peers(images: np.ndarray, seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Run the peers on pixels. None sets a threshold, so each flags 10%, as PyOD does."""
    rows = images.reshape(len(images), -1) / 255
    peers = {"ecod": ECOD(), "isolation_forest": IForest(random_state=seed), "knn": KNN()}
    scores = {name: peer.fit(rows).decision_scores_ for name, peer in peers.items()}
    pca = PCA(20, random_state=seed).fit(rows)
    scores["pca"] = np.square(rows - pca.inverse_transform(pca.transform(rows))).sum(1)
    return {name: (values, values > np.quantile(values, 0.9)) for name, values in scores.items()}
