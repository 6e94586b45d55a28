# Learn a template and its flow from a cohort. The output folder is a bundle, and works as a model.
#   python -m monai.bundle run training --config_file train.yaml --data INPUT --output_dir MODEL
# The keys mean what `hndf-med train --help` says. A component's fields, which hndf_med/settings.py describes, are set
# as in --representation::epochs 20.

imports:
  - $from hndf_med import settings

data: ???
output_dir: ???
organ: null
landmarks: null
parts: null
seed: null
device: null
overwrite: null

# Preprocessing: choose labels, crop, clean, extract the surface, normalise, and sample its signed distance.
label: null
split: null
side: null
flip: null

architecture:
  _target_: hndf_med.settings.Architecture
  stages: $settings.Architecture.stages
  vertices: $settings.Architecture.vertices

regularisation:
  _target_: hndf_med.settings.Regularisation
  pointwise: $settings.Regularisation.pointwise
  l2: $settings.Regularisation.l2
  total_variation: $settings.Regularisation.total_variation

representation:
  _target_: hndf_med.settings.TrainSettings
  averaging_rounds: $settings.TrainSettings.averaging_rounds
  epochs: $settings.TrainSettings.epochs
  learning_rate: $settings.TrainSettings.learning_rate
  regularisation: "@regularisation"

initialize:
  - _target_: hndf_med.bundle.check_overrides

training:
  _target_: hndf_med.bundle.run # a null leaves the job's own default
  job: train
  inputs: "@data"
  out: "@output_dir"
  label: "@label"
  split: "@split"
  side: "@side"
  flip: "@flip"
  organ: "@organ"
  landmarks: "@landmarks"
  parts: "@parts"
  seed: "@seed"
  device: "@device"
  overwrite: "@overwrite"
  architecture: "@architecture"
  representation: "@representation"
  generator: false

run: "@training"
