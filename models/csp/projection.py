"""Projecting video features onto action concepts (Eq. 4 to 7)."""

from torch import Tensor, nn
from torch.nn import functional as F


class ConceptInteraction(nn.Module):
    """Each concept attends to the video, and so adapts to it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))

    def forward(self, concepts: Tensor, video: Tensor, valid: Tensor) -> Tensor:
        """(concepts, width) and (batch, steps, width) to (batch, concepts, width)."""
        queries = self.query(concepts).expand(len(video), -1, -1)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, self.key(video), self.value(video))
        )
        attended = F.scaled_dot_product_attention(query, key, value, attn_mask=valid[:, None, None])
        # Attention starts out near uniform. Without the residual, all concepts would become one vector.
        return concepts + attended.transpose(1, 2).flatten(2)


def project(video: Tensor, concepts: Tensor) -> Tensor:
    """Eq. 7 on unit vectors, scaled to a spread near one: (batch, steps, concepts)."""
    return (F.normalize(video, dim=-1) * video.shape[-1] ** 0.5) @ F.normalize(concepts, dim=-1).mT
