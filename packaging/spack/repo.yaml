repo:
  namespace: nccl_ucx
  api: v2.0
