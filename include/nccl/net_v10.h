#pragma once

#include "nccl/net_v9.h"

// v10 adds profiler hooks, and a traffic class for each connection.

using ncclNetProperties_v10_t = ncclNetProperties_v9_t;
using ncclNetVDeviceProps_v10_t = ncclNetVDeviceProps_v9_t;
using ncclNetCommConfig_v10_t = nccl_abi::CommConfig<10>;

namespace nccl_abi {

struct V10 : V9 {
  using Init = ncclResult_t (*)(ncclDebugLogger_t, ncclProfilerCallback_t);
  using Connect = ncclResult_t (*)(int device, ncclNetCommConfig_v10_t* config, void* handle, void** sendComm,
                                   ncclNetDeviceHandle_t**);
  using Isend = ncclResult_t (*)(void* sendComm, void* data, size_t size, int tag, void* mhandle,
                                 void* phandle, void** request);
  using Irecv = ncclResult_t (*)(void* recvComm, int n, void** data, size_t* sizes, int* tags,
                                 void** mhandles, void** phandles, void** request);
};

}  // namespace nccl_abi

struct ncclNet_v10_t {
  NCCL_ABI_ENTRIES_V9(nccl_abi::V10);
};
NCCL_ABI_SIZE(ncclNet_v10_t, 160);
NCCL_ABI_CHECK_TABLE_V9(ncclNet_v10_t);
