"""EVA-Net's loss functions. All embeddings have unit norm, and equation numbers are the paper's."""

import torch
from torch import Tensor
from torch.nn import functional

SUPERVISED_WEIGHT = 0.15
DISTILLATION_TEMPERATURE = 2.0
DISTILLATION_WEIGHT = 0.07
PROTOTYPE_WEIGHT = 0.15
LABEL_SMOOTHING = 0.05


def compute_alignment_loss(eeg: Tensor, video: Tensor, labels: Tensor, temperature: Tensor) -> Tensor:
    """Compute the loss of the alignment stage (equation 5).

    Parameters
    ----------
    eeg, video : Tensor, shape (batch, n_features)
        Embeddings. Rows with equal indices have the same class.
    labels : Tensor, shape (batch,)
    temperature : Tensor
        A scalar.

    Returns
    -------
    Tensor
        A scalar.
    """
    mil_nce_loss = compute_mil_nce_loss(eeg, video, labels, temperature)
    return mil_nce_loss + SUPERVISED_WEIGHT * compute_supervised_contrastive_loss(eeg, labels, temperature)


def compute_mil_nce_loss(eeg: Tensor, video: Tensor, labels: Tensor, temperature: Tensor) -> Tensor:
    """Compute the bidirectional MIL-NCE loss (equations 2 and 3); see `compute_alignment_loss` for the parameters."""
    logits = eeg @ video.T / temperature
    positive_mask = labels[:, None] == labels
    eeg_to_video = _compute_contrastive_terms(logits, positive_mask).mean()
    video_to_eeg = _compute_contrastive_terms(logits.T, positive_mask).mean()
    return (eeg_to_video + video_to_eeg) / 2


def compute_supervised_contrastive_loss(eeg: Tensor, labels: Tensor, temperature: Tensor) -> Tensor:
    """Compute equation 4 over the trials that have a positive; see `compute_alignment_loss` for the parameters."""
    diagonal_mask = torch.eye(len(eeg), dtype=torch.bool, device=eeg.device)
    logits = (eeg @ eeg.T / temperature).masked_fill(diagonal_mask, -torch.inf)
    positive_mask = (labels[:, None] == labels) & ~diagonal_mask
    anchor_mask = positive_mask.any(dim=1)
    terms = _compute_contrastive_terms(logits[anchor_mask], positive_mask[anchor_mask])
    return terms.sum() / anchor_mask.sum().clamp_min(1)


def compute_prototype_logits(embeddings: Tensor, prototypes: Tensor, temperature: Tensor) -> Tensor:
    """Compute class logits from cosine similarities to prototypes (equation 6).

    Parameters
    ----------
    embeddings : Tensor, shape (batch, n_features)
    prototypes : Tensor, shape (n_classes, n_prototypes, n_features)
    temperature : Tensor
        A scalar.

    Returns
    -------
    Tensor, shape (batch, n_classes)
    """
    similarities = torch.einsum("bf,ckf->bck", embeddings, functional.normalize(prototypes, dim=2))
    return similarities.logsumexp(dim=2) / temperature


def compute_distillation_loss(student_logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """Compute the scalar distillation loss (equation 7) from logits of shape (batch, n_classes)."""
    student = (student_logits / DISTILLATION_TEMPERATURE).log_softmax(dim=1)
    teacher = (teacher_logits / DISTILLATION_TEMPERATURE).log_softmax(dim=1)
    return DISTILLATION_TEMPERATURE**2 * functional.kl_div(student, teacher, reduction="batchmean", log_target=True)


def compute_classification_loss(
    logits: Tensor, labels: Tensor, teacher_logits: Tensor | None, prototype_logits: Tensor | None
) -> Tensor:
    """Compute the loss of the classification stage (equation 8).

    Parameters
    ----------
    logits : Tensor, shape (batch, n_classes)
    labels : Tensor, shape (batch,)
    teacher_logits, prototype_logits : Tensor or None, shape (batch, n_classes)
        The logits of the paired clips and of the EEG under the frozen prototypes. None omits that term.

    Returns
    -------
    Tensor
        A scalar.
    """
    loss = functional.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
    if teacher_logits is not None:
        loss = loss + DISTILLATION_WEIGHT * compute_distillation_loss(logits, teacher_logits)
    if prototype_logits is not None:
        loss = loss + PROTOTYPE_WEIGHT * functional.cross_entropy(prototype_logits, labels)
    return loss


def _compute_contrastive_terms(logits: Tensor, positive_mask: Tensor) -> Tensor:
    return logits.logsumexp(dim=1) - logits.masked_fill(~positive_mask, -torch.inf).logsumexp(dim=1)
