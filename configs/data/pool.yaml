# Unlabelled crops of people, below $REID_ZOO_DATA/pool.
class_path: reid_zoo.data.benchmarks.Mixed
init_args:
  sets:
    - {class_path: Unlabelled, init_args: {share: 20, title: shanghaitech-b, licence: "BSD-2-Clause. Boxes are model-labelled."}}
    - {class_path: Unlabelled, init_args: {share: 7, title: ccp, licence: "Apache-2.0. Boxes are model-labelled."}}
    - {class_path: Unlabelled, init_args: {share: 6, title: open-images, licence: "CC BY 2.0, by a second-hand account. The origin is inferred from file names."}}
    - {class_path: Unlabelled, init_args: {share: 4.5, title: inria, licence: "For research, by a second-hand account."}}
    - {class_path: Unlabelled, init_args: {share: 2.5, title: voc2007, licence: "Flickr's terms, by a second-hand account."}}
    - {class_path: Unlabelled, init_args: {share: 2.5, title: coco, licence: "Flickr's terms, by a second-hand account. The origin is inferred from file names."}}
    - {class_path: Unlabelled, init_args: {share: 2, title: penn-fudan, licence: "Its pictures may not be reposted."}}
