"""Least squares support vector machines and restricted kernel machines, as estimators.

Only the classes named here are public. docs/machines.md says which suits which job.

Users pickle fitted machines. So the estimators, and the classes that they hold (in `designs`,
`inputs`, `preimage`, `recurrent`, `svd` and `views`), keep their modules, names and attributes.
"""

from rkm.machines.cca import KernelCCA
from rkm.machines.deep import DeepKernelPCA, DeepRKMClassifier
from rkm.machines.kpca import KernelPCA
from rkm.machines.lssvm import LSSVMClassifier, LSSVMRegressor
from rkm.machines.multiview import MultiViewKernelPCA
from rkm.machines.recurrent import RecurrentRKM
from rkm.machines.spectral import KernelSpectralClustering
from rkm.machines.svd import KernelSVD

__all__ = [
    "DeepKernelPCA",
    "DeepRKMClassifier",
    "KernelCCA",
    "KernelPCA",
    "KernelSVD",
    "KernelSpectralClustering",
    "LSSVMClassifier",
    "LSSVMRegressor",
    "MultiViewKernelPCA",
    "RecurrentRKM",
]
