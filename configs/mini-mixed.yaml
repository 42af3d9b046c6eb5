# The small model: a second stage like the first, at a lower rate.
method: mini
seed_everything: 1
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    start_from: mini-stage1-mixed
    backbone: vit_small_patch14_dinov2.lvd142m
    depth: 6
    input_size: [168, 70]
    pooling: token-avg
    marks_nobody: true
    teacher: dinov2-mixed
    identity_weight: 0.0
    triplet_weight: 0.0
    proxy_weight: 0.5
    optimization: {optimizer: muon, lr: 5.0e-4, head_lr_factor: 2, layer_decay: 0.92, frozen_layers: 1, warmup: 0.02, cooldown: 0.9, compile: true, int8: true}
    augmentation: {shift: 0.04, zoom: 0.1, stretch: 0.1, recolour: 0.35, splice: 0.15, brightness: 0.15, contrast: 0.15, saturation: 0.3, relight: 0.5, grey: 0.02}
    student_augmentation:
      shift: 0.02
      zoom: 0.03
      brightness: 0.5
      contrast: 0.5
      colour: 0.22
      saturation: 0.55
      gamma: 0.6
      relight: 0.95
      blur: 0.4
      dark: 0.04
      grey: 0.02
      partial: 0.04
      occlude: 0.06
data: data/mixed.yaml
trainer:
  max_epochs: 8
  limit_train_batches: 200
  accumulate_grad_batches: 2
