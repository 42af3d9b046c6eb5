# Lets a model search by text. Give it as --model.start_from, and your own crops as --data unlabelled --data.root FOLDER.
method: text-map
model:
  class_path: reid_zoo.models.text.module.TextMapModule
data:
  class_path: reid_zoo.data.benchmarks.Mixed
  init_args:
    sets:
      - {class_path: Market1501, init_args: {val_fraction: 0.04, labels: false}}
      - data/pool.yaml
trainer:
  max_epochs: 1
  limit_val_batches: 0
  enable_checkpointing: false
