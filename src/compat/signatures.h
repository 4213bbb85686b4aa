#pragma once

#include "compat/properties.h"
#include "net/api.h"

// One overload for each older shape of an entry point, forwarding to a newer one. Assigning a name to a
// table's slot picks the overload that fits, or fails to compile.
namespace nccl_ucx::compat {

using net::accept, net::connect, net::init, net::irecv, net::isend, net::listen, net::makeVDevice, net::regMr;

// v11
ncclResult_t init(void** context, uint64_t commId, ncclNetCommConfig_v11_t* config, ncclDebugLogger_t logger,
                  ncclProfilerCallback_t profiler) noexcept;
// v9 to v11
ncclResult_t makeVDevice(int* device, ncclNetVDeviceProps_v9_t* members) noexcept;
// For v9. NCCL 2.24 and 2.25 use only the devices made here, and do not regroup ports after a refusal. So
// ports that may not be fused become one device each.
ncclResult_t makeVDeviceOrSeveral(int* device, ncclNetVDeviceProps_v9_t* members) noexcept;
// v10
ncclResult_t init(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler) noexcept;
ncclResult_t connect(int device, ncclNetCommConfig_v10_t* config, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t** deviceHandle) noexcept;
// Up to v10
ncclResult_t listen(int device, void* handle, void** listenComm) noexcept;
// v9
ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle, void** request) noexcept;
ncclResult_t irecv(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** mhandles,
                   void** request) noexcept;
// Up to v9
ncclResult_t init(ncclDebugLogger_t logger) noexcept;
// v7 to v9
ncclResult_t connect(int device, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t** deviceHandle) noexcept;
// Up to v8
ncclResult_t isend(void* sendComm, void* data, int size, int tag, void* mhandle, void** request) noexcept;
ncclResult_t irecv(void* recvComm, int count, void** data, int* sizes, int* tags, void** mhandles,
                   void** request) noexcept;
// Up to v7
ncclResult_t regMr(void* comm, void* data, int size, int type, void** mhandle) noexcept;
// Up to v6
ncclResult_t connect(int device, void* handle, void** sendComm) noexcept;
ncclResult_t accept(void* listenComm, void** recvComm) noexcept;

}  // namespace nccl_ucx::compat
