#pragma once

// What every version of NCCL's net plugin ABI shares. Layouts are those of 64-bit Linux.

#include <cstddef>
#include <cstdint>

#define NCCL_ABI_SIZE(Type, bytes) static_assert(sizeof(Type) == (bytes))
#define NCCL_ABI_OFFSET(Type, member, bytes) static_assert(offsetof(Type, member) == (bytes))

enum ncclResult_t : int {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,  // unknown to NCCL 2.12
};

inline constexpr int NCCL_LOG_WARN = 2;
inline constexpr int NCCL_LOG_INFO = 3;

// The logger's flags. NCCL hides a line that has only NCCL_NET unless asked for it.
inline constexpr unsigned long NCCL_INIT = 0x1;
inline constexpr unsigned long NCCL_NET = 0x10;
inline constexpr unsigned long NCCL_ENV = 0x80;

using ncclDebugLogger_t = void (*)(int level, unsigned long flags, const char* file, int line,
                                   const char* format, ...);
using ncclProfilerCallback_t = ncclResult_t (*)(void** event, int type, void* phandle, int64_t pluginId,
                                                void* data);

// Kinds of memory: one for regMr, a mask in ptrSupport.
inline constexpr int NCCL_PTR_HOST = 0x1;
inline constexpr int NCCL_PTR_CUDA = 0x2;
inline constexpr int NCCL_PTR_DMABUF = 0x4;

inline constexpr size_t NCCL_NET_HANDLE_MAXSIZE = 128;
inline constexpr int NCCL_NET_MAX_REQUESTS = 32;
inline constexpr int NCCL_NET_TRAFFIC_CLASS_UNDEF = -1;
// The largest message NCCL sends, and the largest maxP2pBytes it accepts.
inline constexpr size_t NCCL_MAX_NET_SIZE = size_t{1} << 30;
inline constexpr size_t NCCL_MAX_NET_SIZE_BYTES = size_t{1} << 40;
// May arrive in irecv's *request, from v9.
inline constexpr uintptr_t NCCL_NET_OPTIONAL_RECV_COMPLETION = 0x1;

enum ncclNetDeviceType : int { NCCL_NET_DEVICE_HOST = 0 };
inline constexpr int NCCL_NET_DEVICE_INVALID_VERSION = 0;

// For networks that a GPU kernel drives by itself. Unchanged since v7.
struct ncclNetDeviceHandle_t {
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
  void* handle;
  size_t size;
  int needsProxyProgress;
};
NCCL_ABI_SIZE(ncclNetDeviceHandle_t, 32);
NCCL_ABI_OFFSET(ncclNetDeviceHandle_t, netDeviceType, 0);
NCCL_ABI_OFFSET(ncclNetDeviceHandle_t, netDeviceVersion, 4);
NCCL_ABI_OFFSET(ncclNetDeviceHandle_t, handle, 8);
NCCL_ABI_OFFSET(ncclNetDeviceHandle_t, size, 16);
NCCL_ABI_OFFSET(ncclNetDeviceHandle_t, needsProxyProgress, 24);

namespace nccl_abi {

// A type for each version, so that overloads can tell the versions apart.
template <int Version>
struct CommConfig {
  int trafficClass;
};
NCCL_ABI_SIZE(CommConfig<0>, 4);

// The physical devices behind a fused one.
template <int Version, int MaxDevices>
struct VDeviceProps {
  int ndevs;
  int devs[MaxDevices];
};

}  // namespace nccl_abi
