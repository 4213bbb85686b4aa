#pragma once

#include "nccl/net_v8.h"

// v9 widens message sizes and adds fused devices. makeVDevice may be null.

inline constexpr int NCCL_NET_MAX_DEVS_PER_NIC_V9 = 4;
using ncclNetVDeviceProps_v9_t = nccl_abi::VDeviceProps<9, NCCL_NET_MAX_DEVS_PER_NIC_V9>;
NCCL_ABI_SIZE(ncclNetVDeviceProps_v9_t, 20);
NCCL_ABI_OFFSET(ncclNetVDeviceProps_v9_t, ndevs, 0);
NCCL_ABI_OFFSET(ncclNetVDeviceProps_v9_t, devs, 4);

#define NCCL_ABI_FIELDS_V9(VDeviceProps) \
  NCCL_ABI_IDENTITY_FIELDS;              \
  int regIsGlobal;                       \
  int forceFlush;                        \
  NCCL_ABI_LINK_FIELDS_V7;               \
  VDeviceProps vProps;                   \
  size_t maxP2pBytes;                    \
  size_t maxCollBytes

// `limits` is where the members after vProps start.
#define NCCL_ABI_CHECK_PROPERTIES_V9(Type, limits) \
  NCCL_ABI_CHECK_PROPERTIES_V7(Type, 36);          \
  NCCL_ABI_OFFSET(Type, regIsGlobal, 28);          \
  NCCL_ABI_OFFSET(Type, forceFlush, 32);           \
  NCCL_ABI_OFFSET(Type, vProps, 64);               \
  NCCL_ABI_OFFSET(Type, maxP2pBytes, limits);      \
  NCCL_ABI_OFFSET(Type, maxCollBytes, (limits) + 8)

struct ncclNetProperties_v9_t {
  NCCL_ABI_FIELDS_V9(ncclNetVDeviceProps_v9_t);
};
NCCL_ABI_SIZE(ncclNetProperties_v9_t, 104);
NCCL_ABI_CHECK_PROPERTIES_V9(ncclNetProperties_v9_t, 88);

namespace nccl_abi {

struct V9 : V8 {
  using Properties = ncclNetProperties_v9_t;
  using VProps = ncclNetVDeviceProps_v9_t;
  using Isend = ncclResult_t (*)(void* sendComm, void* data, size_t size, int tag, void* mhandle,
                                 void** request);
  using Irecv = ncclResult_t (*)(void* recvComm, int n, void** data, size_t* sizes, int* tags,
                                 void** mhandles, void** request);
};

}  // namespace nccl_abi

#define NCCL_ABI_ENTRIES_V9(V) \
  NCCL_ABI_ENTRIES_V7(V);      \
  ncclResult_t (*makeVDevice)(int* device, V::VProps* members)

#define NCCL_ABI_CHECK_TABLE_V9(Type) \
  NCCL_ABI_CHECK_TABLE_V7(Type);      \
  NCCL_ABI_OFFSET(Type, makeVDevice, 152)

struct ncclNet_v9_t {
  NCCL_ABI_ENTRIES_V9(nccl_abi::V9);
};
NCCL_ABI_SIZE(ncclNet_v9_t, 160);
NCCL_ABI_CHECK_TABLE_V9(ncclNet_v9_t);
