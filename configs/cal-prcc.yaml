# CAL (Gu et al., CVPR 2022) on PRCC, at its paper's settings. It has never run on the real images.
method: cal
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: resnet50.tv_in1k
    input_size: [384, 192]
    pooling: max-avg
    last_stride: 1
    triplet_weight: 0
    cal_weight: 1
    mirror: true
    optimization: {optimizer: adam, lr: 3.5e-4, weight_decay: 5.0e-4, warmup: 0, drops: [0.3333, 0.6667]}
    augmentation: {shift: 0.06, zoom: 0.06, erase: 0.5}
data:
  class_path: reid_zoo.data.benchmarks.PRCC
  init_args: {people_per_batch: 8, images_per_person: 8, val_fraction: 0}
trainer:
  max_epochs: 60
