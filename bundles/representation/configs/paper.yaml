# The paper's own recipe, as an overlay: one stage of triplanes under the MLP, with hybrid supervision and no other.
#   python -m monai.bundle run training --config_file "['train.yaml', 'paper.yaml']" --data INPUT --output_dir MODEL
#   python -m monai.bundle run --config_file "['inference.yaml', 'paper.yaml']" --data INPUT --model MODEL --output_dir DIR
# The paper states no settings. These texels are about those of 96 x 96 planes over the unit sphere, and the smoothing,
# the learning rate and the weights were chosen on four training pancreases.

architecture:
  _target_: hndf_med.settings.Architecture
  stages:
    - _target_: hndf_med.settings.Stage
      decoder: mlp
      texel: 1.2
      margin: 0.3
      steps: 8
      smoothing: 12

fit:
  _target_: hndf_med.settings.FitSettings
  levels: []
  hybrid:
    _target_: hndf_med.settings.HybridSettings
    steps: 300
    learning_rate: 0.3
    regularisation:
      _target_: hndf_med.settings.Regularisation
      total_variation: 0.1
