# Fit the template to each case, giving meshes in correspondence.
#   python -m monai.bundle run registration --config_file inference.yaml --data INPUT --output_dir DIR
# The keys mean what `hndf-med register --help` says. A component's fields, which hndf_med/settings.py describes, are
# set as in --hybrid::steps 200.

imports:
  - $from hndf_med import settings

data: ???
output_dir: ???
model: pancreas
situs_inversus: null
landmarks: null
vertices: null
format: null
space: null
masks: null
fields: null
particles: null
implicit: null
report: null
device: null
overwrite: null

# Preprocessing: choose labels, crop, clean, and extract the surface.
label: null
split: null
side: null
flip: null

hybrid:
  _target_: hndf_med.settings.HybridSettings
  steps: $settings.HybridSettings.steps
  jacobian: $settings.HybridSettings.jacobian
  deformation: $settings.HybridSettings.deformation

fit:
  _target_: hndf_med.settings.FitSettings
  hybrid: "@hybrid"
  levels: $settings.FitSettings.levels

initialize:
  - _target_: hndf_med.bundle.check_overrides

registration:
  _target_: hndf_med.bundle.run # a null leaves the job's own default
  job: register
  inputs: "@data"
  out: "@output_dir"
  model: "@model"
  label: "@label"
  split: "@split"
  side: "@side"
  flip: "@flip"
  situs_inversus: "@situs_inversus"
  landmarks: "@landmarks"
  vertices: "@vertices"
  format: "@format"
  space: "@space"
  masks: "@masks"
  fields: "@fields"
  particles: "@particles"
  implicit: "@implicit"
  report: "@report"
  device: "@device"
  overwrite: "@overwrite"
  fit: "@fit"

run: "@registration"
