# DETR regions and the feature-based models, on a CPU. A preset holds only non-default values.
data: {name: sample, holdout: 0.1}
vocabulary: {min_answer_count: 3}
detector: {kind: huggingface}
semantic: {width: 128, epochs: 40, batch_size: 16, holdout: 0.15, match_iou: 0.4}
model: {width: 256, heads: 8}
train: {epochs: 12, batch_size: 64, warmup_epochs: 2, decay_after: 8}
variants:
  shuffled: {like: imp, train: {shuffle_regions: true}}
compute: {shards: 4, extraction_threads: 1, training_threads: 1}
