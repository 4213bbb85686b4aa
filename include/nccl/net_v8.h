#pragma once

#include "nccl/net_v7.h"

// v8 widens regMr's size and inserts regIsGlobal.

struct ncclNetProperties_v8_t {
  NCCL_ABI_IDENTITY_FIELDS;
  int regIsGlobal;
  NCCL_ABI_LINK_FIELDS_V7;
};
NCCL_ABI_SIZE(ncclNetProperties_v8_t, 64);
NCCL_ABI_OFFSET(ncclNetProperties_v8_t, regIsGlobal, 28);
NCCL_ABI_CHECK_PROPERTIES_V7(ncclNetProperties_v8_t, 32);

namespace nccl_abi {

struct V8 : V7 {
  using Properties = ncclNetProperties_v8_t;
  using RegMr = ncclResult_t (*)(void* comm, void* data, size_t size, int type, void** mhandle);
};

}  // namespace nccl_abi

struct ncclNet_v8_t {
  NCCL_ABI_ENTRIES_V7(nccl_abi::V8);
};
NCCL_ABI_SIZE(ncclNet_v8_t, 152);
NCCL_ABI_CHECK_TABLE_V7(ncclNet_v8_t);
