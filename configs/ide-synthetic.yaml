# A small network on rendered people: a run of about a minute that needs no data.
method: ide
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: resnet18.a1_in1k
    input_size: [64, 32]
    last_stride: 1
    whitening: 0.3
    optimization: {lr: 1.0e-3}
data:
  class_path: reid_zoo.data.benchmarks.Synthetic
  init_args: {people_per_batch: 8, val_fraction: 0.15}
trainer:
  max_epochs: 6
