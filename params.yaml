data:
  name: demo                    # Label recorded in every result; demo generates synthetic data.
  root: null                    # Directory that contains vqa2/, vqacp2/, gqa/ and vg/.
  vqa2: null                    # Directory of VQA v2 and its COCO images, if not under root.
  vqacp2: null                  # Directory of VQA-CP v2, if not under root.
  gqa: null                     # Directory of GQA, if not under root.
  vg: null                      # Directory of Visual Genome, if not under root.
  own_questions: null           # CSV or JSON Lines question file of a custom dataset.
  own_images: null              # Image directory of the custom dataset.
  own_val: 0.2                  # Fraction of its images assigned to val, if no row has split val.
  dataset: vqa2                 # Dataset of the default target: vqa2, vqa2plus, vqacp2, gqa or own.
  vg_questions: true            # Whether vqa2plus adds Visual Genome's questions to train and val.
  gqa_training: balanced        # GQA question subset for training: balanced or all.
  gqa_evaluation: balanced      # GQA question subset for evaluation; the consistency metric requires all.
  max_bad_images: 0.01          # Maximum fraction of missing or unreadable images per image set.
  holdout: 0.05                 # Fraction of training images held out to select epochs and ensemble weights.

download:
  groups: []                    # Download the missing files of vqa2, vqacp2, gqa, vg, glove or detector.
  addresses: {}                 # URL overrides, such as vqa2/val2014.zip: https://...

demo:
  seed: 0                       # Random seed for scenes and questions.
  train_images: 5000            # Number of images per train split.
  val_images: 800               # Number of images per other split.
  vg_images: 800                # Number of images in Visual Genome format.
  questions_per_image: 6        # Maximum questions per image.

vocabulary:
  min_answer_count: 9           # Minimum training questions per answer, in VQA v2 and VQA-CP.
  answers_from_val: false       # Also count VQA v2 val answers, for the standard 3,129 classes.
  glove: null                   # A GloVe text file; null uses spaCy's vectors.
  spacy_model: en_core_web_lg   # spaCy model for dependency parsing and word vectors.

detector:
  kind: faster_rcnn             # faster_rcnn (trained here), published, huggingface, image_text or imported.
  faster_rcnn:
    blocks: [1, 1, 1, 1]        # Blocks in res2 to res5.
    width: 8                    # Stem channels; the feature dimension is 32 times this.
    short_side: 224             # Target length of the shorter side, in pixels.
    long_side: 224              # Maximum length of the longer side, in pixels.
    anchor_sizes: [40]          # Anchor sizes, in pixels of the resized image.
    pooler_size: 4              # Output resolution of RoI pooling.
    proposals: 24               # Proposals scored per image.
  training:
    labels: 1600                # Number of object classes; the most frequent are used.
    attributes: 400             # Number of attribute classes; the most frequent are used.
    steps: 1100                 # Number of optimizer steps.
    batch_size: 4               # Images per optimizer step.
    regions_per_image: 32       # Proposals sampled per training image.
    learning_rate: 0.005        # Peak learning rate of AdamW's one-cycle schedule.
    seed: 0                     # Random seed for initialization and image order.
    precision: auto             # auto is bfloat16 if the hardware supports it, else float32.
  published:
    weights: null               # An airsplay, Hugging Face or bua-d2 checkpoint.
    labels: null                # Object label file; default: objects_vocab.txt next to the checkpoint.
    attributes: null            # Attribute label file; default: attributes_vocab.txt next to the checkpoint.
    short_side: 600             # Target length of the shorter side, in pixels.
    long_side: 1000             # Maximum length of the longer side, in pixels.
    proposals: null             # Proposals scored per image; default: the checkpoint authors' value.
  huggingface:
    # Hub id or local directory of a DETR model.
    model: facebook/detr-resnet-50
    revision: null              # Hub branch, tag or commit; default: main.
    short_side: 480             # Target length of the shorter side, in pixels.
    long_side: 800              # Maximum length of the longer side, in pixels.
  image_text:
    # Hub id or local directory of a fixed-resolution SigLIP or SigLIP 2 model.
    model: google/siglip2-base-patch16-224
    revision: null              # Hub branch, tag or commit; default: main.
  imported:
    name: bottom-up             # Extractor identifier, which models check; change it with the extractor.
    feature_width: 2048         # Feature dimension of a region.
    vqa2: []                    # COCO feature files or directories; default: the VQA v2 directory.
    gqa: []                     # GQA feature files or directories; default: the GQA directory.
    vg: []                      # Visual Genome feature files or directories; default: its directory.
    labels: null                # Object label file; default: objects_vocab.txt in those directories.
    attributes: null            # Attribute label file; default: attributes_vocab.txt in those directories.
    compare_statistics: true    # Reject features whose statistics indicate different extractors.
    npz_counts_background: null # Whether label id 0 of NPZ files is the background; null detects it.

regions:
  min_count: 3                  # Minimum regions per image; 10 for adaptive features.
  max_count: 10                 # Maximum regions per image; 100 for adaptive features.
  confidence: 0.4               # Confidence threshold, applied between min_count and max_count.
  nms_iou: 0.4                  # IoU threshold of non-maximum suppression.
  precision: auto               # auto is bfloat16 if the hardware supports it, else float32.

spatial:
  overlap_iou: 0.5              # Minimum IoU of the overlap relation.
  max_distance: 0.5             # Maximum center distance of an edge, as a fraction of the image diagonal.

semantic:
  # Predicate names, or the number of most frequent predicates to use.
  predicates: [sitting on, hanging from, holding, covering]
  match_iou: 0.5                # Minimum IoU to match a region to an annotated box.
  holdout: 0.08                 # Fraction of images held out to tune the edge threshold, and again to test.
  width: 64                     # Embedding dimension of each input.
  epochs: 20                    # Number of training epochs.
  batch_size: 32                # Images per optimizer step.
  pairs_per_image: 64           # Region pairs sampled per image: positives first, then negatives.
  learning_rate: 0.01           # Peak learning rate of AdamW's one-cycle schedule.
  seed: 0                       # Random seed for initialization and sampling.
  precision: auto               # auto is bfloat16 if the hardware supports it, else float32.

scene_graphs:
  source: predicted             # predicted, or oracle for GQA's ground truth.
  confidence: 0.3               # Minimum confidence of an object label.
  attribute_confidence: 0.3     # Minimum confidence of an attribute.
  max_objects: 100              # Maximum objects per predicted graph.
  max_relations: 50             # Maximum relations per predicted graph; the most probable are kept.
  min_probability: 0.1          # Minimum probability of a relation, estimated from the training graphs.

architecture: features          # features (model, han), or similarities (similarity), which needs image_text.

model:
  fusion: mutan                 # One of butd, mutan, ban.
  glimpses: 4                   # Number of BAN attention maps.
  counter: true                 # Whether BAN has the counting module.
  mutan_glimpses: 2             # Number of MUTAN attention maps.
  mutan_rank: 15                # Rank of each slice of MUTAN's core tensor.
  mutan_hidden_layer: true      # Whether MUTAN scores regions through a hidden layer.
  attention: true               # Use graph attention; false uses graph convolutions in spa and sem.
  question_adaptive: true       # Whether the relation encoder is conditioned on the question.
  width: 64                     # Hidden dimension of the question encoder, relation encoder and fusion.
  heads: 4                      # Number of graph attention heads.
  geometry_width: 32            # Dimension of the implicit relation's box embedding.
  bidirectional: true           # Whether the question GRU is bidirectional.
  max_words: 14                 # Questions are truncated to this many tokens.
  dropout: 0.0                  # Dropout rate before each linear layer.
  classifier_dropout: 0.0       # Dropout rate before the output layer.

train:
  epochs: 9                     # Number of training epochs.
  min_steps: 0                  # Epochs are added until there are this many steps.
  batch_size: 128               # Questions per optimizer step.
  questions_per_image: 6        # Maximum questions batched together per image; 1 is a uniform shuffle.
  loss: binary                  # Cross-entropy: binary for each answer, or softmax over all.
  repeat_exponent: 0.0          # With softmax, n questions with one image and answer each weigh n ** -this.
  optimiser: adam               # adamax, adam, or adamw with weight decay 0.05.
  learning_rate: 0.003          # Learning rate after the warmup.
  schedule: step                # step uses the next four settings; linear decays to 0, keeping the last epoch.
  warmup_epochs: 1              # The learning rate increases linearly until this epoch.
  decay_after: 7                # Epochs before the first learning rate decay.
  decay_every: 1                # Epochs between learning rate decays.
  decay_factor: 0.5             # Learning rate multiplier per decay.
  gradient_clip: 0.25           # Maximum gradient norm.
  shuffle_regions: false        # Control experiment: replace each image's regions with another image's.
  precision: float32            # auto is bfloat16 if the hardware supports it, else float32.

han:
  grounded: true                # Use the grounded model; false selects the paper's model.
  inputs: auto                  # symbols, image or both; auto is both, but symbols on oracle graphs.
  hyperedges: true              # Attend to hyperedges; false attends to single nodes.
  num_hyperedges: 30            # Random walks sampled per image.
  steps: 3                      # Steps per image walk.
  question_hyperedges: 20       # Random walks sampled per question.
  question_steps: 3             # Steps per question walk.
  epsilon: 0.001                # Transition weight between nodes without an edge.
  start_epsilon: 1.0            # Added to a node's degree to give its start weight.
  walk_seed: 0                  # Random seed for walks, combined with the graph's content.
  message_passing: true         # Whether the paper's model uses its eq. 3.
  operator: ban                 # ban (concatenates glimpses), ban_residual (sums them) or mfb.
  merge: concatenate            # Fusion of the symbol and image branches: mrn or concatenate.
  width: 32                     # Dimension of node embeddings and glimpses.
  glimpses: 2                   # Number of co-attention maps.
  hops: 2                       # Attention iterations between grounded objects.
  dropout: 0.0                  # Dropout rate on region features and in the grounded model.

han_train:
  epochs: 3                     # Number of training epochs.
  min_steps: 0                  # Epochs are added until there are this many steps.
  batch_size: 128               # Questions per optimizer step.
  questions_per_image: 6        # Maximum questions batched together per image; 1 is a uniform shuffle.
  loss: softmax                 # Cross-entropy: binary for each answer, or softmax over all.
  repeat_exponent: 0.0          # With softmax, n questions with one image and answer each weigh n ** -this.
  optimiser: adam               # adamax, adam, or adamw with weight decay 0.05.
  learning_rate: 0.005          # Learning rate after the warmup.
  schedule: step                # step uses the next four settings; linear decays to 0, keeping the last epoch.
  warmup_epochs: 1              # The learning rate increases linearly until this epoch.
  decay_after: 2                # Epochs before the first learning rate decay.
  decay_every: 1                # Epochs between learning rate decays.
  decay_factor: 0.6             # Learning rate multiplier per decay.
  gradient_clip: 1.0            # Maximum gradient norm.
  shuffle_regions: false        # Control experiment: replace each image's regions with another image's.
  precision: float32            # auto is bfloat16 if the hardware supports it, else float32.

similarity:
  width: 64                     # Hidden dimension.
  max_words: 32                 # Questions are truncated to this length.
  dropout: 0.15                 # Dropout on words and fused features.

similarity_train:
  epochs: 5                     # Number of training epochs.
  min_steps: 300                # Epochs are added until there are this many steps.
  batch_size: 128               # Questions per optimizer step.
  questions_per_image: 4        # Maximum questions batched together per image; 1 is a uniform shuffle.
  loss: softmax                 # Cross-entropy: binary for each answer, or softmax over all.
  repeat_exponent: 0.7          # With softmax, n questions with one image and answer each weigh n ** -this.
  optimiser: adamw              # adamax, adam, or adamw with weight decay 0.05.
  learning_rate: 0.008          # Learning rate after the warmup.
  schedule: linear              # step uses the next four settings; linear decays to 0, keeping the last epoch.
  warmup_epochs: 4              # The learning rate increases linearly until this epoch.
  decay_after: 15               # Epochs before the first learning rate decay.
  decay_every: 2                # Epochs between learning rate decays.
  decay_factor: 0.5             # Learning rate multiplier per decay.
  gradient_clip: 1.0            # Maximum gradient norm.
  shuffle_regions: false        # Control experiment: replace each image's regions with another image's.
  precision: float32            # auto is bfloat16 if the hardware supports it, else float32.

by_dataset: {}                  # Overrides of the six sections above: gqa: {han: {width: 256}}.

variants: {}                    # Additional models, such as name: {like: imp, model: {fusion: ban}}.

seeds: [0]                      # Random seeds; each model is trained once per seed.

ensemble:
  members: [imp, sem, spa, han] # The variants that `all` combines.
  weights: null                 # Fixed weight per member; null fits the weights on the holdout.
  method: auto                  # gated (per question) or paper (constant); auto is paper if data.name is.

tables:
  hyperedges: [10, 30, 90]      # Image hyperedge counts swept in HAN's Figure 2.
  steps: [1, 3]                 # Walk step counts swept in HAN's Figure 2.

compute:
  shards: 2                     # Number of extraction jobs per image set.
  detector_threads: 1           # Threads for detector training.
  extraction_threads: 1         # Threads per extraction job.
  training_threads: 1           # Threads per VQA model or relation classifier training job.
  device: auto                  # cpu, cuda or auto (cuda if available on the Snakemake host).
  training_processes: 1         # Data-parallel processes per VQA model, with one GPU each.
  micro_batch: null             # Maximum questions per forward pass; null fits 4 GB on a CPU.
  checkpoint_seconds: 120       # Checkpoint interval of training and extraction jobs.
