# CVSL with DINOv2 as its appearance branch. Nobody in Market-1501 changes clothes, so they are repainted.
method: cvsl
model:
  class_path: reid_zoo.models.cvsl.module.CVSLModule
  init_args:
    start_from: dinov2-short-market1501
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    last_stride: 2
    width: 768
    limb_widths: false
    repaint: 0.6
    viewpoint_weight: 0.25
    whitening: 0.3
    optimization: {lr: 1.2e-4, head_lr_factor: 10, layer_decay: 0.9, frozen_layers: 3, warmup: 0.08}
    augmentation: {shift: 0.04, brightness: 0.25, contrast: 0.25, colour: 0.1}
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 8, images_per_person: 4, val_fraction: 0.04}
trainer:
  max_epochs: 2
