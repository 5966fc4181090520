# Real photographs on a CPU, with an image-text encoder. A preset holds only non-default values.
data: {name: sample, holdout: 0.1}
vocabulary: {min_answer_count: 3}
detector: {kind: image_text}
architecture: similarities
variants:
  shuffled: {like: imp, train: {shuffle_regions: true}}
ensemble: {members: [imp, spa, han]}
compute: {shards: 4, extraction_threads: 1, training_threads: 1}
