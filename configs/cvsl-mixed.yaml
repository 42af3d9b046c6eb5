# The default model, taught to look past repainted clothes and missing colour. Its teacher keeps it good on other cameras.
method: cvsl
model:
  class_path: reid_zoo.models.cvsl.module.CVSLModule
  init_args:
    start_from: dinov2-mixed
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    last_stride: 2
    teacher: intel-0277
    repaint: 0.8
    identity_weight: 0.0
    triplet_weight: 0.0
    proxy_weight: 1.0
    viewpoint_weight: 0.25
    teacher_emphasis: 0.1
    optimization: {optimizer: muon, lr: 5.0e-4, head_lr_factor: 5, layer_decay: 0.92, frozen_layers: 2, warmup: 0.02, cooldown: 0.75, compile: true, int8: true}
    augmentation: {shift: 0.04, zoom: 0.1, stretch: 0.1, recolour: 0.35, splice: 0.15, brightness: 0.15, contrast: 0.15, saturation: 0.3, relight: 0.5}
    student_augmentation: {shift: 0.02, zoom: 0.03, brightness: 0.5, contrast: 0.5, colour: 0.22, saturation: 0.55, gamma: 0.6, relight: 0.95, blur: 0.4, grey: 0.4, dark: 0.04, partial: 0.04, occlude: 0.06}
data:
  class_path: reid_zoo.data.benchmarks.Mixed
  init_args:
    people_per_batch: 32
    images_per_person: 2
    sets:
      - {class_path: Market1501, init_args: {share: 45, val_fraction: 0.04}}
      - data/pool.yaml
trainer:
  max_epochs: 14
  limit_train_batches: 200
  accumulate_grad_batches: 2
