"""braindecode's MSVTNet on the shared trainer, with the loss of its paper."""

from functools import partial
from typing import Any

from eegboard.methods.contract import Model, TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network

MAIN_LOSS_WEIGHT = 0.6


def compute_joint_loss(output: tuple[Any, Any], labels: Any) -> Any:
    """Compute the weighted sum of the cross-entropies of the main head and the branch heads.

    Parameters
    ----------
    output : tuple of Tensor
        The main logits, of shape (batch, n_classes), and the branches', of shape (n_branches, batch, n_classes).
    labels : Tensor, shape (batch,)
        Class indices.

    Returns
    -------
    Tensor
        A scalar.
    """
    from torch.nn.functional import cross_entropy

    main_logits, branch_logits = output
    branch_loss = sum(cross_entropy(logits, labels) for logits in branch_logits)
    return MAIN_LOSS_WEIGHT * cross_entropy(main_logits, labels) + (1 - MAIN_LOSS_WEIGHT) * branch_loss


@declare_baseline_network(
    lr=2e-3,
    weight_decay=0.01,
    version=2,
    reference="Liu et al. 2024, IEEE J. Biomed. Health Inform. 28(12)",
)
def msvtnet(train: TrainingSet, **shared_settings: Any) -> Model:
    """Four convolutional branches at different time scales, joined by a transformer.

    Parameters
    ----------
    train : TrainingSet
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    Network
    """
    from braindecode.models import MSVTNet

    from eegboard.methods.training.network import fit_network

    build_module = partial(MSVTNet, return_features=True)
    return fit_network(build_module, train, loss=compute_joint_loss, target_steps=2000, **shared_settings)
