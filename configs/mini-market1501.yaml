# Six blocks of dinov2-market1501, taught by all twelve.
method: mini
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: vit_small_patch14_dinov2.lvd142m
    depth: 6
    input_size: [168, 70]
    pooling: token-avg
    teacher: dinov2-market1501
    teacher_weight: 20.0
    teacher_blocks: [0, 2, 3, 6, 10, 11]
    triplet_weight: 0.0
    proxy_weight: 1.0
    optimization: {lr: 2.5e-4, head_lr_factor: 5, layer_decay: 0.8, frozen_layers: 1, warmup: 0.04, compile: true, int8: true}
    ranking_weight: 0.0
    augmentation: {flip: 0.0, shift: 0.0} # the teacher sees each crop as it is
    student_augmentation:
      shift: 0.04
      zoom: 0.06
      stretch: 0.08
      brightness: 0.4
      contrast: 0.35
      colour: 0.12
      saturation: 0.3
      relight: 0.5
      blur: 0.05
      erase: 0.3
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 16, images_per_person: 2, val_fraction: 0.04}
trainer:
  max_epochs: 11
