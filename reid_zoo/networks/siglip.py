"""The two towers of SigLIP 2 (Tschannen et al., 2025), which embed texts and pictures alike."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F

from reid_zoo.extras import pretrained
from reid_zoo.runtime.hardware import fast_half

TEXTS_AT_ONCE = 32
CROP_SIZE = (224, 112)  # at 160 x 80 it ranks far worse
REGIONS = {"top": slice(2, 7), "legs": slice(8, 13)}  # of the 14 rows of patches


@torch.no_grad()
def text_features(encoder: str, texts: Sequence[str]) -> torch.Tensor:
    """Rows of unit length. `encoder` is a Hub id or a folder."""
    tower, tokenizer = _text_tower(encoder)
    length = tower.config.max_position_embeddings  # it was trained on lower case, padded to this
    tokens = tokenizer([text.lower() for text in texts], padding="max_length", max_length=length).input_ids
    if long := [text for text, own in zip(texts, tokens, strict=True) if len(own) > length]:
        raise ValueError(f"A description can have up to {length} tokens, but {long[0][:40]!r}... has more.")
    return F.normalize(torch.cat([tower(some).pooler_output for some in torch.tensor(tokens).split(TEXTS_AT_ONCE)]))


class RegionEncoder:
    """Embeds crops whole, and pools the patches of their upper garment and their legs in the same pass."""

    def __init__(self, encoder: str, device: torch.device) -> None:
        tower = pretrained("SiglipVisionModel", encoder, "text encoder")
        self.tower = tower.to(device, torch.bfloat16 if fast_half(device) else None)
        self.width: int = self.tower.config.hidden_size

    @torch.no_grad()
    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """RGB in [0, 255], (N, 3, *CROP_SIZE), to features of unit length on the CPU: (N, whole + REGIONS, width)."""
        pixels = (images.to(self.tower.device) / 127.5 - 1).to(self.tower.dtype)
        output = self.tower(pixels, interpolate_pos_encoding=True)
        patches = output.last_hidden_state.unflatten(1, [side // self.tower.config.patch_size for side in CROP_SIZE])
        regions = [self.tower.head(patches[:, rows, 1:-1].flatten(1, 2)) for rows in REGIONS.values()]
        return F.normalize(torch.stack([output.pooler_output, *regions], dim=1).float(), dim=2).cpu()


@lru_cache(maxsize=1)
def _text_tower(encoder: str) -> tuple[Any, Any]:
    return pretrained("SiglipTextModel", encoder, "text encoder"), pretrained("AutoTokenizer", encoder, "text encoder")
