# The paper's own recipe, as an overlay: triplanes under the MLP, with hybrid supervision and no other.
#   python -m monai.bundle run training --config_file "['train.yaml', 'paper.yaml']" --data INPUT --output_dir MODEL
#   python -m monai.bundle run --config_file "['inference.yaml', 'paper.yaml']" --data INPUT --model MODEL --output_dir DIR
# The paper states no settings, so these were chosen on training pancreases. As in NDF, the velocity changes with time:
# each third of the flow has its own planes. The finest are about as dense as 96 x 96 planes over the unit sphere.

architecture:
  _target_: hndf_med.settings.Architecture
  stages:
    - { _target_: hndf_med.settings.Stage, decoder: mlp, texel: 5, upsampling: 2, margin: 0.3, steps: 3, smoothing: 3 }
    - { _target_: hndf_med.settings.Stage, decoder: mlp, texel: 2.5, margin: 0.2, steps: 2, smoothing: 4 }
    - { _target_: hndf_med.settings.Stage, decoder: mlp, texel: 1.2, margin: 0.12, steps: 2, smoothing: 4 }

fit:
  _target_: hndf_med.settings.FitSettings
  levels: []
  hybrid:
    _target_: hndf_med.settings.HybridSettings
    steps: 500
    extra_samples: 100000
    near_weight: 5
    last_clamp: 0.01
    learning_rate: 0.15
    deformation: 0.02
