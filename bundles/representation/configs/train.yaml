# Learn a template and its flow from a cohort. The output folder is a bundle, and works as a model.
#   python -m monai.bundle run training --config_file train.yaml --data INPUT --output_dir MODEL
# The keys mean what `hndf-med train --help` says, and a null leaves the default. A component's fields, which
# hndf_med/settings.py describes, are set as in --representation::epochs 20.

imports:
  - $from hndf_med import settings

data: ???
output_dir: ???
organ: null
landmarks: null
parts: null
paired: null
template: null
seed: null
device: null
overwrite: null

# The network. Training keeps its architecture, and finds the other sizes from the cohort; these are models/model.pt's.
architecture:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.Architecture
  stages: null
  vertices: null

organ_def:
  _target_: hndf_med.model.network.untrained_organ
  architecture: "@architecture"
  half_extent: [0.9528646440768487, 0.4020559591404058, 0.24558692734344656]
  edge: 0.022163134181336593
  scaffold_vertices: 1000
  genus: 0
  sdf_resolution: 96
  modes: 20
  landmark_points: []
  guide: false
  inspector: true

network_def:
  _target_: hndf_med.Model
  organs: ["@organ_def"]

# Each case is a mask, a closed mesh or a preprocessed file. Transforms of masks go between the first two steps.
label: null
side: null
flip: null
input_space: null
split: training

choice:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.choice
  label: "@label"
  organs: "@organ"
  side: "@side"
  flip: "@flip"
  input_space: "@input_space"

preprocessing:
  _target_: Compose
  transforms:
    - _target_: hndf_med.transforms.LoadOrgand
      keys: label
      labels: $@choice.shared.labels
      organ: $@choice.shared.organ
      side: $@choice.shared.side
      flip: $@choice.shared.flip
      input_space: $@choice.shared.input_space
      stored_samples: true
    - _target_: hndf_med.transforms.CleanMaskd
      keys: label
    - _target_: hndf_med.transforms.ExtractSurfaced
      keys: label
    - _target_: hndf_med.transforms.SampleNearSurfaced
      keys: label
      count: $settings.SampleSettings.near
      seed: $settings.SampleSettings.seed
    - _target_: hndf_med.transforms.SampleGridd
      keys: label
      size: $settings.SampleSettings.grid

datalist:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.datalist
  inputs: "@data"
  choice: "@choice"
  split: "@split"

dataset:
  _target_: Dataset
  data: "@datalist"
  transform: "@preprocessing"

# Joint training (eqs. 6 to 8).
regularisation:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.Regularisation
  pointwise: null
  l2: null
  total_variation: null

representation:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.TrainSettings
  averaging_rounds: null
  epochs: null
  learning_rate: null
  regularisation: "@regularisation"

initialize:
  - _target_: hndf_med.bundle.check_overrides

training:
  _target_: hndf_med.bundle.run
  job: train_representation
  dataset: "@dataset"
  choice: "@choice"
  network: "@network_def"
  out: "@output_dir"
  representation: "@representation"
  landmarks: "@landmarks"
  parts: "@parts"
  paired: "@paired"
  template: "@template"
  seed: "@seed"
  device: "@device"
  overwrite: "@overwrite"

run: "@training"
