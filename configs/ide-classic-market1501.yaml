# IDE as published (Zheng et al., 2016): a plain classifier, trained by SGD for 50,000 steps of 16 images.
method: ide-classic
model:
  class_path: reid_zoo.models.ide.module.IDEModule
  init_args:
    backbone: resnet50.tv_in1k
    input_size: [224, 224]
    bn_neck: false
    dropout: 0.5
    label_smoothing: 0
    triplet_weight: 0
    optimization: {optimizer: sgd, lr: 1.0e-3, weight_decay: 5.0e-4, warmup: 0, drops: [0.4, 0.8]}
    augmentation: {shift: 0}
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 16, images_per_person: 1}
trainer:
  max_epochs: -1
  max_steps: 50000
