"""The shape branch: from a skeleton to one vector."""

import warnings

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.body import BONES, JOINTS, Body
from reid_zoo.networks.neck import batch_norm_neck

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its use of TorchScript
    from torch_geometric.nn.dense import DenseGATConv

WIDTH, HEADS, LAYERS = 128, 4, 3
IGNORED, TRUSTED = 0.1, 0.4  # confidences; a joint fades in between them
# The joint from which each joint's bone is measured.
PARENTS = [5, 0, 0, 1, 2, 6, 12, 5, 6, 7, 8, 5, 11, 11, 12, 13, 14]
INPUTS = 8
# Of the windows in which the mask is measured around the middle of each bone, where the crop is 2 across.
WINDOW_HEIGHT, WINDOW_WIDTHS = 0.05, (0.12, 0.35)


class ShapeBranch(nn.Module):
    """Refines each joint, attends along the bones, and pools. Where an untrusted joint lies has no effect.

    With `widths`, each joint is also told how wide the body is along its bone.
    """

    dimensions = 2 * WIDTH
    bones: torch.Tensor
    parents: torch.Tensor

    def __init__(self, widths: bool = False) -> None:
        super().__init__()
        self.widths, inputs = widths, INPUTS + widths * len(WINDOW_WIDTHS)
        # People differ by a few pixels, postures by many: each measure is brought to a common scale first.
        self.standardise = nn.BatchNorm1d(JOINTS * inputs)
        self.lift = nn.Parameter(torch.randn(JOINTS, inputs, WIDTH) / inputs**0.5)
        self.joint_names = nn.Parameter(0.5 * torch.randn(JOINTS, WIDTH))
        self.refine = nn.Sequential(nn.GELU(), nn.Linear(WIDTH, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(LAYERS))
        self.attention = nn.ModuleList(DenseGATConv(WIDTH, WIDTH // HEADS, HEADS) for _ in range(LAYERS))
        self.project = nn.Linear(2 * WIDTH, self.dimensions, bias=False)
        self.neck = batch_norm_neck(self.dimensions)
        bones = torch.zeros(JOINTS, JOINTS).index_put_(tuple(torch.tensor(BONES).T), torch.tensor(1.0))
        self.register_buffer("bones", bones + bones.T, persistent=False)
        self.register_buffer("parents", torch.tensor(PARENTS), persistent=False)  # a list would wait for the GPU

    def forward(self, body: Body) -> torch.Tensor:
        """Centred features (N, dimensions)."""
        trust = trust_in(body)[..., None]
        measures = _measures(body, trust, self.parents)
        if self.widths:
            measures = torch.cat([measures, _widths(body, self.parents) * trust * trust[:, self.parents]], dim=2)
        measures = self.standardise(measures.flatten(1)).unflatten(1, (JOINTS, -1))
        nodes = self.refine(torch.einsum("nji,jiw->njw", measures, self.lift) + self.joint_names)
        edges = self.bones * trust.transpose(1, 2) + torch.eye(JOINTS, device=trust.device)
        for norm, attention in zip(self.norms, self.attention, strict=True):
            nodes = nodes + F.gelu(attention(norm(nodes), edges, add_loop=False))
        nodes = nodes * trust
        pooled = torch.cat([nodes.sum(dim=1) / trust.sum(dim=1).clamp(min=1), nodes.amax(dim=1)], dim=1)
        return self.neck(self.project(pooled).float())


def trust_in(body: Body) -> torch.Tensor:
    """How far each joint (N, 17) can be trusted, from 0 to 1."""
    return ((body.confidence - IGNORED) / (TRUSTED - IGNORED)).clamp(0, 1)


def _widths(body: Body, parents: torch.Tensor) -> torch.Tensor:
    """The share of each flat window (N, 17, windows) that the mask fills."""
    middles = (body.joints + body.joints[:, parents]) / 2

    def window(centres: torch.Tensor, cells: int, spread: float) -> torch.Tensor:
        places = (2 * torch.arange(cells, device=centres.device) + 1) / cells - 1
        return (-((places - centres) / spread).square() / 2).softmax(dim=2)

    rows = window(middles[..., 1:], body.mask.shape[1], WINDOW_HEIGHT) @ body.mask
    return torch.stack([(rows * window(middles[..., :1], rows.shape[2], w)).sum(dim=2) for w in WINDOW_WIDTHS], dim=2)


def _measures(body: Body, trust: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
    """For each joint: its place from the body's middle, its bone and that bone's length, its trust, and the yaw."""
    middle = (body.joints * trust).sum(dim=1, keepdim=True) / trust.sum(dim=1, keepdim=True).clamp(min=1e-3)
    bone = (body.joints - body.joints[:, parents]) * trust * trust[:, parents]
    length = (bone[..., :1].square() / 4 + bone[..., 1:].square()).sqrt()  # crops are twice as high as wide
    yaw = (body.yaw * (torch.pi / 180))[:, None, None].expand_as(trust)
    return torch.cat([(body.joints - middle) * trust, bone, length, trust, yaw.cos(), yaw.sin()], dim=2)
