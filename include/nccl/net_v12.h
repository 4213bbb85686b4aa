#pragma once

#include "nccl/net_v11.h"

// v12 fuses up to 8 devices, which moves the members after vProps, and names rails and planes.

inline constexpr int NCCL_NET_MAX_DEVS_PER_NIC_V12 = 8;
inline constexpr int16_t NCCL_NET_ID_UNDEF = -1;  // 0 is a real rail or plane

using ncclNetVDeviceProps_v12_t = nccl_abi::VDeviceProps<12, NCCL_NET_MAX_DEVS_PER_NIC_V12>;
NCCL_ABI_SIZE(ncclNetVDeviceProps_v12_t, 36);
using ncclNetCommConfig_v12_t = nccl_abi::CommConfig<12>;
using ncclNetAttr_v12_t = ncclNetAttr_v11_t;

struct ncclNetProperties_v12_t {
  NCCL_ABI_FIELDS_V9(ncclNetVDeviceProps_v12_t);
  int maxMultiRequestSize;
  int16_t railId;
  int16_t planeId;
};
NCCL_ABI_SIZE(ncclNetProperties_v12_t, 128);
NCCL_ABI_CHECK_PROPERTIES_V9(ncclNetProperties_v12_t, 104);
NCCL_ABI_OFFSET(ncclNetProperties_v12_t, maxMultiRequestSize, 120);
NCCL_ABI_OFFSET(ncclNetProperties_v12_t, railId, 124);
NCCL_ABI_OFFSET(ncclNetProperties_v12_t, planeId, 126);

namespace nccl_abi {

struct V12 : V11 {
  using Properties = ncclNetProperties_v12_t;
  using VProps = ncclNetVDeviceProps_v12_t;
  using Init = ncclResult_t (*)(void** context, uint64_t commId, ncclNetCommConfig_v12_t* config,
                                ncclDebugLogger_t, ncclProfilerCallback_t);
};

}  // namespace nccl_abi

struct ncclNet_v12_t {
  NCCL_ABI_ENTRIES_V11(nccl_abi::V12);
};
NCCL_ABI_SIZE(ncclNet_v12_t, 176);
NCCL_ABI_CHECK_TABLE_V11(ncclNet_v12_t);
