"""Any timm network, or one of your own, as a map from pixels to one pooled vector."""

from typing import Any, Literal, get_args

import timm
import torch
from timm.layers import Mlp, get_channel_dim
from timm.models import VisionTransformer, group_parameters
from torch import nn

from reid_zoo.io.images import Size
from reid_zoo.networks.architectures import IMPORT_HINT
from reid_zoo.runtime.routes import Routes, route_of

Pooling = Literal["avg", "gem", "max-avg", "token", "token-avg"]

GEM_POWER = 3
PYRAMID_LEVELS = 4
OWN_BACKBONES: dict[str, type[nn.Module]] = {}  # filled by `reid_zoo.register`


class Backbone(nn.Module):
    """A timm CNN or vision transformer without its classifier, with random weights until `load_pretrained`.

    Args:
        name: timm's name, with the tag of its weights, or that of a registered backbone.
        input_size: Height and width.
        pooling: Over positions: "avg", "gem" (generalised mean) or "max-avg" (both, side by side). For a
            transformer also "token" (the class token) or "token-avg" (beside the mean patch).
        last_stride: 1 keeps a CNN's last stage at the resolution of the stage before it.
        depth: Keep only so many of a vision transformer's first blocks.
        mlp_width: Hidden units in each of a vision transformer's MLPs, if fewer than timm's.
    """

    def __init__(
        self,
        name: str,
        input_size: Size,
        pooling: Pooling = "avg",
        last_stride: Literal[1, 2] = 2,
        depth: int | None = None,
        mlp_width: int | None = None,
    ) -> None:
        super().__init__()
        if pooling not in get_args(Pooling):
            raise ValueError(f"pooling must be one of {', '.join(get_args(Pooling))}; got {pooling!r}.")
        self.name, self.input_size, self.pooling, self.last_stride = name, input_size, pooling, last_stride
        self.depth, self.mlp_width = depth, mlp_width
        self.network: Any = self._create(pretrained=False)
        self.prefix_tokens = getattr(self.network, "num_prefix_tokens", 0)
        if pooling.startswith("token") and not self.prefix_tokens:
            raise ValueError(f"{name} has no class token, so it cannot use {pooling} pooling.")
        self.dimensions: int = self.network.num_features * (2 if "-" in pooling else 1)

    def load_pretrained(self) -> None:
        self.network.load_state_dict(self.pretrained().state_dict())

    def pretrained(self) -> Any:
        """The same network with timm's weights, which are downloaded the first time."""
        if self.mlp_width is not None:
            raise ValueError("timm's weights do not fit an mlp_width. Give a start_from, whose MLPs are then pruned.")
        try:
            return self._create(pretrained=True)
        except (OSError, RuntimeError) as error:
            raise OSError(
                f"Cannot get the pretrained weights of {self.name} from the Hugging Face Hub: {error}"
            ) from error

    def freeze(self, layers: int) -> None:
        """Stop the first `layers` from learning, and any weights that pooling bypasses, which DDP would wait for."""
        depth = group_parameters(self.network, self.network.group_matcher(coarse=False), reverse=True)
        names, weights = zip(*self.network.requires_grad_(True).named_parameters(), strict=True)
        probe = self.eval()(weights[0].new_zeros(1, 3, *self.input_size))
        gradients = torch.autograd.grad(probe.sum(), weights, allow_unused=True)
        for name, weight, gradient in zip(names, weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None and depth.get(name, layers) >= layers)
        self.train()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalised pixels (N, 3, H, W) to float32 features (N, dimensions)."""
        features = route_of(self.network, self.network.forward_features)(pixels).float()
        if features.ndim == 4:
            channels = get_channel_dim(getattr(self.network, "output_fmt", "NCHW"))
            features = features.movedim(channels, -1).flatten(1, 2)
        positions = features[:, self.prefix_tokens :]
        return torch.cat([self._pooled(part, features, positions) for part in self.pooling.split("-")], dim=1)

    def compiled(self, mode: str | None) -> Routes:
        return {self.network: torch.compile(self.network.forward_features, mode=mode)}

    @staticmethod
    def _pooled(kind: str, features: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        if kind == "token":
            return features[:, 0]
        if kind == "gem":
            return positions.clamp(min=1e-6).pow(GEM_POWER).mean(dim=1).pow(1 / GEM_POWER)
        return positions.amax(dim=1) if kind == "max" else positions.mean(dim=1)

    def _create(self, *, pretrained: bool) -> Any:
        options: dict[str, Any] = {"img_size": self.input_size} if timm_config(self.name).fixed_input_size else {}
        try:
            if self.name in OWN_BACKBONES:
                network: Any = _LikeTimm(OWN_BACKBONES[self.name](), self.input_size, pretrained)
            else:
                network = timm.create_model(self.name, pretrained=pretrained, num_classes=0, **options)
        except (AssertionError, TypeError) as error:
            raise ValueError(f"{self.name} cannot be built for an input of {self.input_size}: {error}") from error
        if self.last_stride == 1:
            _remove_last_stride(network, self.name)
        if self.depth is not None:
            if not isinstance(network, VisionTransformer) or not 0 < self.depth <= len(network.blocks):
                raise ValueError(f"{self.name} is not a vision transformer with {self.depth} blocks to keep.")
            network.blocks = network.blocks[: self.depth]
        if self.mlp_width is not None:
            _narrow_mlps(network, self.name, self.mlp_width)
        return network.to(memory_format=torch.channels_last)


class Pyramid(Backbone):
    """A timm CNN that also gives its feature maps at strides 4, 8, 16 and 32."""

    def __init__(self, name: str, input_size: Size) -> None:
        super().__init__(name, input_size, "avg", 2)
        with torch.no_grad():
            self.channels = [level.shape[1] for level in self.eval().levels(torch.zeros(1, 3, *input_size))]
        self.train()

    def levels(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return list(route_of(self, self._levels)(pixels))

    def compiled(self, mode: str | None) -> Routes:
        return {self: torch.compile(self._levels, mode=mode)}

    def _levels(self, pixels: torch.Tensor) -> Any:
        return self.network.forward_intermediates(pixels, indices=PYRAMID_LEVELS, intermediates_only=True)

    def _create(self, *, pretrained: bool) -> Any:
        network = super()._create(pretrained=pretrained)
        if not hasattr(network, "prune_intermediate_layers"):
            raise ValueError(f"{self.name} does not give the feature maps of its stages.")
        network.prune_intermediate_layers(PYRAMID_LEVELS)
        return network


class _LikeTimm(nn.Module):
    """A registered module from pixels to feature maps (N, C, H, W), with what `Backbone` uses of timm's networks."""

    def __init__(self, own: Any, input_size: Size, pretrained: bool) -> None:
        super().__init__()
        self.own = own
        if pretrained and hasattr(own, "load_pretrained"):
            own.load_pretrained()
        with torch.no_grad():
            maps = own.eval()(torch.zeros(1, 3, *input_size))
        if not isinstance(maps, torch.Tensor) or maps.ndim != 4:
            raise TypeError("its forward must return feature maps of shape (N, C, H, W).")
        self.num_features = maps.shape[1]
        self.train()

    def forward_features(self, pixels: torch.Tensor) -> Any:
        return self.own(pixels)

    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        """Its layers are its children."""
        return {name: rf"^own\.{name}\." for name, _ in self.own.named_children()}


def timm_config(name: str) -> timm.models.PretrainedCfg:
    """timm's record of a backbone. Only its own catalogue counts, so a name can never point at a file or a host."""
    if name in OWN_BACKBONES:
        return timm.models.PretrainedCfg()  # ImageNet's mean and std
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None:
        raise ValueError(
            f"timm has no backbone {name!r}. `timm.list_models(pretrained=True)` lists them. {IMPORT_HINT}"
        )
    return config


def resize_mlp(mlp: Any, width: int) -> None:
    """Give it new layers of this hidden width, with random weights."""
    mlp.fc1, mlp.fc2 = nn.Linear(mlp.fc1.in_features, width), nn.Linear(width, mlp.fc2.out_features)


def _narrow_mlps(network: Any, name: str, width: int) -> None:
    mlps: list[Any] = [block.mlp for block in network.blocks] if isinstance(network, VisionTransformer) else []
    if not mlps or not all(type(mlp) is Mlp for mlp in mlps) or not 0 < width <= mlps[0].fc1.out_features:
        raise ValueError(f"{name} is not a vision transformer whose MLPs have {width} hidden units to keep.")
    for mlp in mlps:
        resize_mlp(mlp, width)


def _remove_last_stride(network: Any, name: str) -> None:
    strided = [(path, m) for path, m in network.named_modules() if getattr(m, "stride", None) in (2, (2, 2))]
    stages = [stage["module"] for stage in getattr(network, "feature_info", []) if stage["reduction"] < 32]
    order = [path for path, _ in network.named_modules()]
    before = max((order.index(p) for p in order if stages and f"{p}.".startswith(f"{stages[-1]}.")), default=len(order))
    last = [(path, m) for path, m in strided if order.index(path) > before]
    if not last:
        raise ValueError(f"{name} has no last stride to remove. Leave last_stride at 2.")
    for path, module in last:
        if isinstance(module, nn.AvgPool2d):  # on the shortcut of ResNet-D
            network.set_submodule(path, nn.Identity())
        else:
            module.stride = (1, 1)
