"""Write the checkpoint from which the recipe `detector` starts: Intel's person-detection-0202 in our network.

python scripts/start_detector.py person-detection-0202.xml PICTURES intel-0202

Intel's MobileNetV2 has one more convolution after its stem than timm's, so our first block is fitted to imitate theirs,
on some of the PICTURES. All other layers compute the same as Intel's. It needs OpenVINO.
"""

import random
import sys

import torch
import torch.nn.functional as F

from reid_zoo.io.batches import read_batch
from reid_zoo.io.images import find_images
from reid_zoo.models.detector.network import Detector
from reid_zoo.storage.record import Record

TERMS = "It is Intel's person-detection-0202, from the Open Model Zoo, under Apache-2.0. Its training data is private."
PICTURES, STEPS = 192, 1500
HEADROOM = 0.8  # of ReLU6's range, which each channel is scaled to fill, so that int8 loses least


def convolutions(file):
    """Weight and bias of each, in the order in which they run."""
    sys.modules["openvino_telemetry"] = None  # else importing OpenVINO reports to its maker
    import openvino

    def constant(node, port):
        source = node.input_value(port).get_node()
        return constant(source, 0) if source.get_type_name() == "Convert" else torch.tensor(source.get_data()).float()

    layers = []
    for node in openvino.Core().read_model(file).get_ordered_ops():
        if node.get_type_name().endswith("Convolution"):
            (added,) = node.output(0).get_target_inputs()
            weight = constant(node, 1)
            layers.append((weight.flatten(0, weight.ndim - 4), constant(added.get_node(), 1).flatten()))
        elif node.get_type_name() == "Multiply":
            scale = 255 * constant(node, 1).view(1, -1, 1, 1)
    layers[0] = (layers[0][0] * scale).flip(1), layers[0][1]  # from BGR in [0, 255] to RGB in [0, 1]
    return layers


def through(pixels, layers, strides):
    for number, ((weight, bias), stride) in enumerate(zip(layers, strides, strict=True), 1):
        groups = pixels.shape[1] // weight.shape[1]
        pixels = F.conv2d(pixels, weight, bias, stride, weight.shape[2] // 2, groups=groups)
        pixels = F.relu6(pixels) if number < len(layers) else pixels
    return pixels


def first_block(theirs, second, pixels):
    """Three layers that do what their four do, as the `second` block sees it."""
    corners = pixels.unfold(2, 64, 64).unfold(3, 64, 64).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    patches = F.pad(F.unfold(corners[::16], 3, padding=1, stride=2).mT.flatten(0, 1), (0, 1), value=1).double()
    wanted = through(corners[::16], theirs[:2], (2, 1)).flatten(2).mT.flatten(0, 1).double()
    stem = torch.linalg.solve(patches.T @ patches + torch.eye(28), patches.T @ wanted).T.float()
    ours = [(stem[:, :-1].reshape(-1, 3, 3, 3), stem[:, -1]), *theirs[2:]]
    ours = [tuple(part.clone().requires_grad_() for part in layer) for layer in ours]
    optimizer = torch.optim.Adam([{"params": [p], "lr": 0.02 * float(p.detach().std())} for one in ours for p in one])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        batch = corners[torch.randint(len(corners), (16,))]
        found, wanted = through(batch, ours, (2, 1, 1)), through(batch, theirs, (2, 1, 1, 1))
        found, wanted = (through(maps, second, (1, 2, 1)) for maps in (found, wanted))
        loss = F.mse_loss(found, wanted) / wanted.var(dim=(0, 2, 3)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"The fitted block leaves {loss:.2%} of the variance unexplained.")
    return [(weight.detach(), bias.detach()) for weight, bias in ours]


@torch.no_grad()
def fill_backbone(network, layers, pixels):
    """With rows of unit length and true statistics in the norms, as an optimiser expects them."""
    parts = [part for part in network.modules() if isinstance(part, torch.nn.Conv2d | torch.nn.BatchNorm2d)]
    pairs, gains = list(zip(parts[::2], parts[1::2], strict=False))[: len(layers)], [None]

    def fill(conv, norm, weight, bias):
        def hook(_, inputs):
            (gain,) = gains
            scaled = weight if gain is None else weight / (gain[:, None] if conv.groups > 1 else gain)[..., None, None]
            length = scaled.flatten(1).norm(dim=1).clamp(min=1e-12)
            conv.weight.copy_(scaled / length.view(-1, 1, 1, 1))
            outputs = F.conv2d(inputs[0], conv.weight, None, conv.stride, conv.padding, groups=conv.groups)
            variance, mean = torch.var_mean(outputs, (0, 2, 3))
            gain, bounded = torch.ones_like(bias), isinstance(norm.act, torch.nn.ReLU6)
            if bounded:
                gain = (HEADROOM * 6 / (outputs.amax(dim=(0, 2, 3)) * length + bias).clamp(min=0.05)).clamp(min=1)
            norm.running_mean.copy_(mean), norm.running_var.copy_(variance.clamp(min=1e-3))
            norm.weight.copy_(gain * length * (norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(gain * (bias + length * mean))
            gains[0] = gain if bounded else None

        return conv.register_forward_pre_hook(hook)

    hooks = [fill(*pair, *layer) for pair, layer in zip(pairs, layers, strict=True)]
    network.blocks(network.bn1(network.conv_stem(pixels)))
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def fill_head(head, box, score):
    """Intel has a head for boxes and one for the logits of person and background."""
    spatial, _, output = head
    spatial.weight.copy_(torch.stack([box[0][0], score[0][0]], dim=1).flatten(0, 1))
    spatial.bias.copy_(torch.stack([box[0][1], score[0][1]], dim=1).flatten())
    weight, bias = output.weight.zero_().view(len(output.bias) // 5, 5, -1, 2), output.bias.view(-1, 5)
    weight[:, :4, :, 0], bias[:, :4] = box[1][0].view(len(bias), 4, -1), box[1][1].view(-1, 4)
    weight[:, 4, :, 1], bias[:, 4] = (
        (score[1][0][::2] - score[1][0][1::2]).flatten(1),
        score[1][1][::2] - score[1][1][1::2],
    )


def main(file, pictures, output):
    torch.manual_seed(0)
    layers, model = convolutions(file), Detector().eval()
    pixels = read_batch(random.Random(0).sample(find_images(pictures), PICTURES), (256, 256)) / 255
    trunk, heads = layers[:40] + layers[42:54], [layers[40:42], layers[54:56], layers[56:58], layers[58:60]]
    fill_backbone(model.backbone.network, [*first_block(trunk[:4], trunk[4:7], pixels), *trunk[4:]], pixels)
    for number, head in enumerate(model.heads):
        fill_head(head, heads[number], heads[2 + number])
    for weight in model.context.parameters():
        torch.nn.init.zeros_(weight)
    model.record = Record("intel-0202", outside=[{"name": "intel-0202", "terms": TERMS}])
    model.save_pretrained(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
