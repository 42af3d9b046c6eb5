# The pose network, distilled from BlazePose's labels of Market-1501's training images. docs/cvsl.md shows how to
# make them; give their file as --model.keypoints.
method: pose
model:
  class_path: reid_zoo.models.pose.module.PoseModule
  init_args:
    backbone: mobilenetv3_large_100.ra_in1k
    input_size: [128, 64]
    optimization: {lr: 1.2e-3, head_lr_factor: 3, warmup: 0.04}
    augmentation: {shift: 0.08, zoom: 0.15, stretch: 0.25, brightness: 0.35, contrast: 0.35, colour: 0.15, erase: 0.1}
data:
  class_path: reid_zoo.data.benchmarks.Market1501
  init_args: {people_per_batch: 48, images_per_person: 1, val_fraction: 0.04}
trainer:
  max_epochs: 8
