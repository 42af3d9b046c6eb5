# What the dinov2 and mini models on mixed data train on.
class_path: reid_zoo.data.benchmarks.Mixed
init_args:
  people_per_batch: 32
  images_per_person: 2
  sets:
    - {class_path: Market1501, init_args: {share: 12, val_fraction: 0.04}}
    - {class_path: Market1501, init_args: {share: 5, val_fraction: 0.04, labels: false}}
    - pool.yaml
    - {class_path: Synthetic, init_args: {share: 0.5, seed: 1000, people: 200, cameras: 4, frames: 2, val_fraction: 0, labels: false}}
    - {class_path: Nobody, init_args: {share: 1, title: voc2007-nobody, licence: "Flickr's terms, by a second-hand account."}}
    - {class_path: Nobody, init_args: {share: 0.4, title: shanghaitech-b-ground, licence: "BSD-2-Clause."}}
    - {class_path: Nobody, init_args: {share: 0.6, title: slivers, licence: "Cut from ccp, inria and shanghaitech-b, under their terms; and generated blanks."}}
