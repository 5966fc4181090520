# Generated scenes and small networks: minutes on two cores, with no download.
# A preset holds only what differs from the defaults.
data: {name: demo}
detector:
  faster_rcnn:
    blocks: [1, 1, 1, 1]
    width: 8
    short_side: 224
    long_side: 224
    anchor_sizes: [40]
    pooler_size: 4
    proposals: 24
  training: {steps: 1100, batch_size: 4, regions_per_image: 32, learning_rate: 0.005}
regions: {min_count: 3, max_count: 10, confidence: 0.4, nms_iou: 0.4}
semantic:
  predicates: [sitting on, hanging from, holding, covering]
  width: 64
  epochs: 20
  learning_rate: 0.01
# With BUTD, whether the spatial relation is learned within these epochs depends on the seed.
model:
  {fusion: mutan, width: 64, heads: 4, geometry_width: 32, dropout: 0.0, classifier_dropout: 0.0}
# Networks this narrow converge faster with Adam, and gain nothing from bfloat16.
train:
  epochs: 9
  batch_size: 128
  optimiser: adam
  learning_rate: 0.003
  warmup_epochs: 1
  decay_after: 7
  decay_every: 1
  precision: float32
han: {width: 32, glimpses: 2, num_hyperedges: 30, question_hyperedges: 20, dropout: 0.0}
han_train: {epochs: 3, batch_size: 128, learning_rate: 0.005, decay_after: 2, precision: float32}
tables: {hyperedges: [10, 30, 90], steps: [1, 3]}
compute: {shards: 2, detector_threads: 1, extraction_threads: 1, training_threads: 1}
