#pragma once

#include "nccl/net_v10.h"

// v11 gives each communicator a context, which holds the traffic class. setNetAttr may be null.

using ncclNetVDeviceProps_v11_t = ncclNetVDeviceProps_v9_t;
using ncclNetCommConfig_v11_t = nccl_abi::CommConfig<11>;

// Hints about the coming traffic. Nothing here reads the 16 bytes that describe each direction.
struct ncclNetAttr_v11_t {
  int32_t sendCommAttr[4];
  int32_t recvCommAttr[4];
  uint32_t op;
  uint32_t algo;
  uint32_t proto;
};
NCCL_ABI_SIZE(ncclNetAttr_v11_t, 44);
NCCL_ABI_OFFSET(ncclNetAttr_v11_t, sendCommAttr, 0);
NCCL_ABI_OFFSET(ncclNetAttr_v11_t, recvCommAttr, 16);
NCCL_ABI_OFFSET(ncclNetAttr_v11_t, op, 32);
NCCL_ABI_OFFSET(ncclNetAttr_v11_t, algo, 36);
NCCL_ABI_OFFSET(ncclNetAttr_v11_t, proto, 40);

struct ncclNetProperties_v11_t {
  NCCL_ABI_FIELDS_V9(ncclNetVDeviceProps_v11_t);
  int maxMultiRequestSize;
};
NCCL_ABI_SIZE(ncclNetProperties_v11_t, 112);
NCCL_ABI_CHECK_PROPERTIES_V9(ncclNetProperties_v11_t, 88);
NCCL_ABI_OFFSET(ncclNetProperties_v11_t, maxMultiRequestSize, 104);

namespace nccl_abi {

struct V11 : V10 {
  using Properties = ncclNetProperties_v11_t;
  using Init = ncclResult_t (*)(void** context, uint64_t commId, ncclNetCommConfig_v11_t* config,
                                ncclDebugLogger_t, ncclProfilerCallback_t);
  using Listen = ncclResult_t (*)(void* context, int device, void* handle, void** listenComm);
  using Connect = ncclResult_t (*)(void* context, int device, void* handle, void** sendComm,
                                   ncclNetDeviceHandle_t**);
};

}  // namespace nccl_abi

#define NCCL_ABI_ENTRIES_V11(V)            \
  NCCL_ABI_ENTRIES_V9(V);                  \
  ncclResult_t (*finalize)(void* context); \
  ncclResult_t (*setNetAttr)(void* context, ncclNetAttr_v11_t* attributes)

#define NCCL_ABI_CHECK_TABLE_V11(Type)  \
  NCCL_ABI_CHECK_TABLE_V9(Type);        \
  NCCL_ABI_OFFSET(Type, finalize, 160); \
  NCCL_ABI_OFFSET(Type, setNetAttr, 168)

struct ncclNet_v11_t {
  NCCL_ABI_ENTRIES_V11(nccl_abi::V11);
};
NCCL_ABI_SIZE(ncclNet_v11_t, 176);
NCCL_ABI_CHECK_TABLE_V11(ncclNet_v11_t);
