#include "compat/signatures.h"

#include <array>

#include "base/connection.h"
#include "net/contexts.h"
#include "net/guard.h"

namespace nccl_ucx::compat {
namespace {

ncclResult_t rejectNegativeSize(void** output) {
  if (output) *output = nullptr;
  return net::guard([] { net::rejectArgument("a buffer has a negative size"); });
}

}  // namespace

ncclResult_t init(void** context, uint64_t commId, ncclNetCommConfig_v11_t* config, ncclDebugLogger_t logger,
                  ncclProfilerCallback_t profiler) noexcept {
  ncclNetCommConfig_v12_t newer{config ? config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF};
  return init(context, commId, &newer, logger, profiler);
}

ncclResult_t init(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler) noexcept {
  return net::initProcessContext(logger, profiler);
}

ncclResult_t init(ncclDebugLogger_t logger) noexcept {
  return net::initProcessContext(logger, nullptr);
}

ncclResult_t makeVDevice(int* device, ncclNetVDeviceProps_v9_t* members) noexcept {
  if (members && members->ndevs > std::ssize(members->devs)) {
    log::warn("cannot fuse %d devices: the limit is 4 before NCCL 2.30", members->ndevs);
    return ncclInvalidUsage;
  }
  ncclNetVDeviceProps_v12_t newer{};
  if (members) copyMembers(*members, newer);
  return makeVDevice(device, members ? &newer : nullptr);
}

ncclResult_t makeVDeviceOrSeveral(int* device, ncclNetVDeviceProps_v9_t* members) noexcept {
  if (!device || !members || members->ndevs < 2 || members->ndevs > std::ssize(members->devs))
    return makeVDevice(device, members);
  return net::guard([&] {
    const std::shared_ptr<net::Runtime> runtime = net::requireRuntime();
    const std::span<const int> wanted = std::span(members->devs).first(members->ndevs);
    const size_t together = runtime->devices().mayFuse(wanted) ? wanted.size() : 1;
    for (size_t first = 0; first < wanted.size(); first += together)
      *device = runtime->devices().fuse(wanted.subspan(first, together));
  });
}

ncclResult_t listen(int device, void* handle, void** listenComm) noexcept {
  return listen(nullptr, device, handle, listenComm);
}

ncclResult_t connect(int device, ncclNetCommConfig_v10_t* config, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t**) noexcept {
  const int trafficClass = config ? config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF;
  return net::connectWithClass(nullptr, device, trafficClass, handle, sendComm);
}

ncclResult_t connect(int device, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t** deviceHandle) noexcept {
  return connect(nullptr, device, handle, sendComm, deviceHandle);
}

ncclResult_t connect(int device, void* handle, void** sendComm) noexcept {
  return connect(device, handle, sendComm, nullptr);
}

ncclResult_t accept(void* listenComm, void** recvComm) noexcept {
  return accept(listenComm, recvComm, nullptr);
}

ncclResult_t regMr(void* comm, void* data, int size, int type, void** mhandle) noexcept {
  if (size < 0) return rejectNegativeSize(mhandle);
  return regMr(comm, data, static_cast<size_t>(size), type, mhandle);
}

ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle, void** request) noexcept {
  return isend(sendComm, data, size, tag, mhandle, nullptr, request);
}

ncclResult_t isend(void* sendComm, void* data, int size, int tag, void* mhandle, void** request) noexcept {
  if (size < 0) return rejectNegativeSize(request);
  return isend(sendComm, data, static_cast<size_t>(size), tag, mhandle, request);
}

ncclResult_t irecv(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** mhandles,
                   void** request) noexcept {
  return irecv(recvComm, count, data, sizes, tags, mhandles, nullptr, request);
}

ncclResult_t irecv(void* recvComm, int count, void** data, int* sizes, int* tags, void** mhandles,
                   void** request) noexcept {
  std::array<size_t, kMaxGroupSize> widened{};
  // A bad count or a null array is left for the newer entry point to name.
  for (int i = 0; sizes && count <= kMaxGroupSize && i < count; ++i) {
    if (sizes[i] < 0) return rejectNegativeSize(request);
    widened[i] = sizes[i];
  }
  return net::irecvPolled(recvComm, count, data, sizes ? widened.data() : nullptr, tags, mhandles, nullptr,
                          Polling::Unknown, request);
}

}  // namespace nccl_ucx::compat
