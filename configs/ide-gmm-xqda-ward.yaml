# IDE+GMM+XQDA on WARD. Transductive: it clusters the test frames too.
method: ide-gmm-xqda
model:
  class_path: reid_zoo.models.metric.module.MetricModule
  init_args:
    features: ide-market1501
    learner: xqda
    track_means: true
    mixture: {size: 600, components: 256, covariance: shared}
data:
  class_path: reid_zoo.data.benchmarks.WARD
  init_args: {val_fraction: 0}
trainer:
  max_epochs: 1
