# Fine-tunes cvsl-mixed on LTCC. It has run only on generated images, never on the real ones.
method: cvsl-dinov2
model:
  class_path: reid_zoo.models.cvsl.module.CVSLModule
  init_args:
    start_from: cvsl-mixed
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    last_stride: 2
    cal_weight: 1
    viewpoint_weight: 0.25
    whitening: 0.3
    optimization: {lr: 1.2e-4, head_lr_factor: 10, layer_decay: 0.9, frozen_layers: 3}
    augmentation: {shift: 0.04, zoom: 0.06, brightness: 0.2, contrast: 0.2, erase: 0.25}
data:
  class_path: reid_zoo.data.benchmarks.LTCC
  init_args: {people_per_batch: 8, images_per_person: 4, val_fraction: 0.1}
trainer:
  max_epochs: 10
