# Both papers' sizes and schedules, on the complete data. ReGAT's are the defaults, and a preset
# holds only what differs from those. `relvqa init` puts these files under data.root.
data: {name: paper}
vocabulary: {glove: glove/glove.6B.300d.txt, answers_from_val: true}
detector:
  kind: published
  published: {weights: detector/faster_rcnn_from_caffe_attr_original.pkl}
regions: {min_count: 10, max_count: 100}
semantic: {predicates: 14}
han: {grounded: false, width: 1024, operator: ban_residual}
han_train:
  epochs: 30
  batch_size: 256
  loss: binary
  optimiser: adamax
  learning_rate: 0.001
  decay_after: 10
  decay_every: 2
  decay_factor: 0.25
ensemble: {method: paper}
by_dataset:
  gqa:
    han: {width: 256, operator: ban, merge: mrn}
    han_train:
      {loss: softmax, optimiser: adam, learning_rate: 0.0003, decay_after: 1, decay_every: 1, decay_factor: 0.9}
