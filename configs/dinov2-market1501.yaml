# DINOv2 ViT-S/14 on Market-1501 alone, with camera proxies, and changes of light, colour and sharpness.
method: dinov2
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    start_from: dinov2-short-market1501
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    whitening: 0.3
    proxy_weight: 1.0
    optimization: {lr: 1.2e-4, head_lr_factor: 10, layer_decay: 0.87, frozen_layers: 3, warmup: 0.03, rewind: 0.3, compile: true, int8: true}
    augmentation:
      shift: 0.04
      zoom: 0.06
      stretch: 0.08
      brightness: 0.4
      contrast: 0.35
      colour: 0.12
      saturation: 0.3
      relight: 0.6
      blur: 0.1
      erase: 0.4
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 8, images_per_person: 4, val_fraction: 0.04}
trainer:
  max_epochs: 20
