# The person detector. docs/detector.md says how to make its first weights and its pictures.
method: detector
model:
  class_path: reid_zoo.models.detector.module.DetectorModule
  init_args:
    start_from: intel-0202
    input_size: [352, 352]
    tilt: 0.15
    quarter_turn: 0.08
    optimization: {lr: 3.0e-4, weight_decay: 0.0, head_lr_factor: 2, frozen_layers: 4, warmup: 0.03, cooldown: 0.7, compile: true}
    augmentation: {shift: 0.15, zoom: 0.45, stretch: 0.25, brightness: 0.35, contrast: 0.35, saturation: 0.5, colour: 0.1, gamma: 0.3, relight: 0.8, blur: 0.15, dark: 0.03, grey: 0.05}
data:
  class_path: reid_zoo.data.benchmarks.Mixed
  init_args:
    people_per_batch: 16
    images_per_person: 1
    eval_batch_size: 16
    sets:
      - {class_path: Pictures, init_args: {share: 2.5, val_fraction: 0.04, title: voc2007, licence: "Flickr's terms, by a second-hand account."}}
      - {class_path: Pictures, init_args: {share: 2.5, val_fraction: 0, title: open-images, licence: "CC BY 2.0, by a second-hand account. The origin is inferred from file names."}}
      - {class_path: Pictures, init_args: {share: 1.7, val_fraction: 0, title: coco, licence: "Flickr's terms, by a second-hand account. The origin is inferred from file names."}}
      - {class_path: Pictures, init_args: {share: 0.3, val_fraction: 0, title: penn-fudan, licence: "Its pictures may not be reposted."}}
      - {class_path: Pictures, init_args: {share: 3, val_fraction: 0, title: shanghaitech-b, licence: "BSD-2-Clause. Boxes are model-labelled."}}
trainer:
  max_epochs: 14
  limit_train_batches: 400
