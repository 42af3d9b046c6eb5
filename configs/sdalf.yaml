# SDALF at its authors' settings. It learns nothing: `test` runs as it is, and `fit` only saves a variant.
method: sdalf
model:
  class_path: reid_zoo.models.handcrafted.module.SDALFModule
  init_args:
    descriptors: [wh, mscr, rhsp]
data:
  class_path: reid_zoo.data.benchmarks.VIPeR
  init_args: {val_fraction: 0}
trainer:
  max_epochs: 1
