# ResNet-50 at Market-1501's own crop size, with BN neck, GeM, last stride 1, label smoothing and a triplet loss.
method: ide
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: resnet50.tv_in1k
    input_size: [128, 64]
    pooling: gem
    last_stride: 1
    whitening: 0.3
    optimization: {lr: 5.0e-4, head_lr_factor: 2}
    augmentation: {shift: 0.04, erase: 0.25}
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 16, images_per_person: 4, val_fraction: 0.04}
trainer:
  max_epochs: 20
