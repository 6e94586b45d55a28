# PANORAMA pancreases, which are model-labelled. Cases that are cut off or in pieces are left out.
#   python -m monai.bundle run --config_file preprocessing/pancreas_panorama.yaml --data MASKS --output_dir OUT

imports:
  - $import os
  - $import sys

data: ???
output_dir: ???
split: training
overwrite: false
bundle_root: $os.path.dirname(os.path.abspath(sys.path[1])) # above this folder, which MONAI puts on the path
manifest: $@bundle_root + '/data_manifests/pancreas_panorama.json'

transform:
  _target_: Compose
  transforms:
    - {_target_: hndf_med.transforms.LoadOrgand, keys: label} # takes the manifest's organ_labels
    - {_target_: hndf_med.transforms.CleanMaskd, keys: label}
    - {_target_: hndf_med.transforms.ExtractSurfaced, keys: label}
    - {_target_: hndf_med.transforms.NormalizeSurfaced, keys: label}
    - {_target_: hndf_med.transforms.SampleNearSurfaced, keys: label}
    - {_target_: hndf_med.transforms.SampleGridd, keys: label}

initialize:
  - _target_: hndf_med.bundle.check_overrides
run:
  - _target_: hndf_med.bundle.run
    job: recipe
    transform: "@transform"
    manifest: "@manifest"
    data: "@data"
    out: "@output_dir"
    split: "@split"
    keep_warned: false
    overwrite: "@overwrite"
