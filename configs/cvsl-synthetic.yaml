# A small CVSL on rendered people who change clothes: a run of about a minute that needs no data.
method: cvsl
model:
  class_path: reid_zoo.models.cvsl.module.CVSLModule
  init_args:
    backbone: mobilenetv3_small_100.lamb_in1k
    input_size: [128, 64]
    pooling: avg
    last_stride: 2
    optimization: {lr: 1.5e-3, head_lr_factor: 2}
data:
  class_path: reid_zoo.data.benchmarks.Synthetic
  init_args: {people: 160, outfits: 4, cameras: 2, frames: 2, people_per_batch: 8, val_fraction: 0.1}
trainer:
  max_epochs: 8
