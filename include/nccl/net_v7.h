#pragma once

#include "nccl/net_v6.h"

// v7 makes room for networks that a GPU kernel drives. Both new entries may be null.

#define NCCL_ABI_LINK_FIELDS_V7    \
  NCCL_ABI_LINK_FIELDS;            \
  ncclNetDeviceType netDeviceType; \
  int netDeviceVersion

#define NCCL_ABI_CHECK_PROPERTIES_V7(Type, link)     \
  NCCL_ABI_CHECK_PROPERTIES_V5(Type, link);          \
  NCCL_ABI_OFFSET(Type, netDeviceType, (link) + 20); \
  NCCL_ABI_OFFSET(Type, netDeviceVersion, (link) + 24)

struct ncclNetProperties_v7_t {
  NCCL_ABI_IDENTITY_FIELDS;
  NCCL_ABI_LINK_FIELDS_V7;
};
NCCL_ABI_SIZE(ncclNetProperties_v7_t, 56);
NCCL_ABI_CHECK_PROPERTIES_V7(ncclNetProperties_v7_t, 28);

namespace nccl_abi {

struct V7 : V5 {
  using Properties = ncclNetProperties_v7_t;
  using Connect = ncclResult_t (*)(int device, void* handle, void** sendComm, ncclNetDeviceHandle_t**);
  using Accept = ncclResult_t (*)(void* listenComm, void** recvComm, ncclNetDeviceHandle_t**);
};

}  // namespace nccl_abi

#define NCCL_ABI_ENTRIES_V7(V)                                                  \
  NCCL_ABI_ENTRIES_V6(V);                                                       \
  ncclResult_t (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle); \
  ncclResult_t (*irecvConsumed)(void* recvComm, int n, void* request)

#define NCCL_ABI_CHECK_TABLE_V7(Type)      \
  NCCL_ABI_CHECK_TABLE_V6(Type);           \
  NCCL_ABI_OFFSET(Type, getDeviceMr, 136); \
  NCCL_ABI_OFFSET(Type, irecvConsumed, 144)

struct ncclNet_v7_t {
  NCCL_ABI_ENTRIES_V7(nccl_abi::V7);
};
NCCL_ABI_SIZE(ncclNet_v7_t, 152);
NCCL_ABI_CHECK_TABLE_V7(ncclNet_v7_t);
