# An overlay that shares the work among the ranks of torchrun:
#   torchrun --nproc_per_node 2 -m monai.bundle run training --config_file "['train.yaml','multi_process.yaml']" ...

backend: gloo
timeout_hours: 168 # a rank with easy cases may wait long for the others

+initialize:
  - $import datetime
  - $from hndf_med.ranks import share_work
  - $import torch.distributed as dist
  - $dist.is_initialized() or dist.init_process_group(@backend, timeout=datetime.timedelta(hours=@timeout_hours))
  - $share_work()

finalize:
  - $share_work(False)
  - $dist.destroy_process_group()
