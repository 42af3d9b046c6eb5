# The first stage of dinov2-mixed, at a constant learning rate. docs/distillation.md describes its teacher and data.
method: dinov2-stage1
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    start_from: dinov2-market1501
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    marks_nobody: true
    teacher: intel-0277
    identity_weight: 0.0
    triplet_weight: 0.0
    proxy_weight: 0.5
    optimization: {optimizer: muon, lr: 7.0e-4, head_lr_factor: 2, layer_decay: 0.92, frozen_layers: 2, warmup: 0.02778, cooldown: 0.0, compile: true, int8: true}
    augmentation: {shift: 0.04, zoom: 0.1, stretch: 0.1, recolour: 0.35, splice: 0.15, brightness: 0.15, contrast: 0.15, saturation: 0.3, relight: 0.5, grey: 0.02}
    student_augmentation:
      shift: 0.02
      zoom: 0.03
      brightness: 0.3
      contrast: 0.3
      colour: 0.1
      saturation: 0.3
      gamma: 0.35
      relight: 0.7
      blur: 0.3
      dark: 0.04
      grey: 0.02
      partial: 0.04
      occlude: 0.06
data: data/mixed.yaml
trainer:
  max_epochs: 18
  limit_train_batches: 200
  accumulate_grad_batches: 2
