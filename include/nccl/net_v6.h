#pragma once

#include "nccl/net_v5.h"

// v6 adds regMrDmaBuf, which may be null.

using ncclNetProperties_v6_t = ncclNetProperties_v5_t;

#define NCCL_ABI_ENTRIES_V6(V)                                                                        \
  NCCL_ABI_SETUP_ENTRIES(V);                                                                          \
  ncclResult_t (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, \
                              void** mhandle);                                                        \
  NCCL_ABI_TRANSFER_ENTRIES(V)

#define NCCL_ABI_CHECK_TABLE_V6(Type) \
  NCCL_ABI_CHECK_TABLE_V5(Type, 72);  \
  NCCL_ABI_OFFSET(Type, regMrDmaBuf, 64)

struct ncclNet_v6_t {
  NCCL_ABI_ENTRIES_V6(nccl_abi::V5);
};
NCCL_ABI_SIZE(ncclNet_v6_t, 136);
NCCL_ABI_CHECK_TABLE_V6(ncclNet_v6_t);
