# The first stage of the default model: DINOv2 ViT-S/14, fine-tuned as an identity classifier with a triplet loss.
method: dinov2-short
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    whitening: 0.3
    optimization: {lr: 1.5e-4, head_lr_factor: 10, layer_decay: 0.87, frozen_layers: 3, warmup: 0.049}
    augmentation: {shift: 0.04, brightness: 0.2, contrast: 0.2, erase: 0.25}
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 8, images_per_person: 4, val_fraction: 0.04}
trainer:
  max_epochs: 11
