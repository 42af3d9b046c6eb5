# LOMO with XQDA (Liao et al., CVPR 2015). `reid-zoo evaluate lomo-xqda-viper --data viper` solves all ten splits.
method: lomo-xqda
model:
  class_path: reid_zoo.models.metric.module.MetricModule
  init_args:
    features: lomo
    learner: xqda
data:
  class_path: reid_zoo.data.benchmarks.VIPeR
  init_args: {val_fraction: 0}
trainer:
  max_epochs: 1
