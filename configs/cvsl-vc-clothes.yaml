# A reconstruction of CVSL on VC-Clothes, at its authors' settings where they are known. It has never run on the real images.
method: cvsl
model:
  class_path: reid_zoo.models.cvsl.module.CVSLModule
  init_args:
    backbone: resnet50.tv_in1k
    input_size: [384, 192]
    pooling: max-avg
    last_stride: 1
    triplet_weight: 0.2
    triplet_margin: 0.3
    cal_weight: 1
    optimization: {optimizer: adam, lr: 3.5e-4, weight_decay: 5.0e-4, warmup: 0, drops: [0.3333, 0.6667]}
    augmentation: {shift: 0.06, zoom: 0.06, erase: 0.5}
data:
  class_path: reid_zoo.data.benchmarks.VCClothes
  init_args: {people_per_batch: 8, images_per_person: 8, val_fraction: 0.1}
trainer:
  max_epochs: 60
