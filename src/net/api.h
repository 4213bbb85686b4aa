#pragma once

#include "base/connection.h"
#include "nccl/net.h"

// The entry points, in the shapes of the newest table.
namespace nccl_ucx::net {

ncclResult_t init(void** context, uint64_t commId, ncclNetCommConfig_v12_t* config, ncclDebugLogger_t logger,
                  ncclProfilerCallback_t profiler) noexcept;
ncclResult_t finalize(void* context) noexcept;
ncclResult_t devices(int* count) noexcept;
ncclResult_t getProperties(int device, ncclNetProperties_v12_t* properties) noexcept;
ncclResult_t makeVDevice(int* device, ncclNetVDeviceProps_v12_t* members) noexcept;

ncclResult_t listen(void* context, int device, void* handle, void** listenComm) noexcept;
ncclResult_t connect(void* context, int device, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t** deviceHandle) noexcept;
ncclResult_t accept(void* listenComm, void** recvComm, ncclNetDeviceHandle_t** deviceHandle) noexcept;
ncclResult_t closeListen(void* listenComm) noexcept;
ncclResult_t closeComm(void* comm) noexcept;

ncclResult_t regMr(void* comm, void* data, size_t size, int type, void** mhandle) noexcept;
ncclResult_t regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                         void** mhandle) noexcept;
ncclResult_t deregMr(void* comm, void* mhandle) noexcept;

ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle, void* phandle,
                   void** request) noexcept;
ncclResult_t irecv(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** mhandles,
                   void** phandles, void** request) noexcept;
ncclResult_t iflush(void* recvComm, int count, void** data, int* sizes, void** mhandles,
                    void** request) noexcept;
ncclResult_t test(void* request, int* done, int* sizes) noexcept;

// For the tables before v9, under which NCCL does not mark the receives that its kernel polls.
ncclResult_t irecvPolled(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** mhandles,
                         void** phandles, Polling polling, void** request) noexcept;

// For the tables that have no contexts: they pass a null one from then on.
ncclResult_t initProcessContext(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler) noexcept;
ncclResult_t connectWithClass(void* context, int device, int trafficClass, void* handle,
                              void** sendComm) noexcept;

}  // namespace nccl_ucx::net
