# The recipe of ide-market1501 on MARS's frames, for ide-gmm-xqda-mars. It has never run on the real images.
method: ide
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: resnet50.tv_in1k
    input_size: [128, 64]
    pooling: gem
    last_stride: 1
    whitening: 0.3
    optimization: {lr: 3.5e-4, head_lr_factor: 3, frozen_layers: 4, warmup: 0.06}
    augmentation: {shift: 0.04, erase: 0.2}
data:
  class_path: reid_zoo.data.benchmarks.MARS
  init_args: {people_per_batch: 8, images_per_person: 4, val_fraction: 0.04}
trainer:
  max_epochs: 2
