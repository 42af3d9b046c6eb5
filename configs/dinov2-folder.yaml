# Fine-tunes the default model on your own people: add --data.root, and --data tracks or --data table if they fit better.
method: dinov2
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    start_from: dinov2-mixed
    backbone: vit_small_patch14_dinov2.lvd142m
    input_size: [168, 70]
    pooling: token-avg
    identity_weight: 0.0
    triplet_weight: 0.0
    proxy_weight: 1.0
    whitening: 0.3
    optimization: {lr: 5.0e-5, layer_decay: 0.87, frozen_layers: 5}
    augmentation: {shift: 0.04, brightness: 0.2, contrast: 0.2, erase: 0.25}
data:
  class_path: reid_zoo.data.benchmarks.PeopleFolders
  init_args: {people_per_batch: 16, images_per_person: 2}
trainer:
  max_epochs: 12
