// The entry points that make and end things.

#include <mutex>

#include "base/text.h"
#include "gpu/runtime.h"
#include "net/api.h"
#include "net/contexts.h"
#include "net/exit.h"
#include "net/guard.h"
#include "telemetry/profiler.h"

namespace nccl_ucx::net {
namespace {

static_assert(oob::Handle::kSize == NCCL_NET_HANDLE_MAXSIZE);

uintptr_t numberOf(void* opaque) {
  return reinterpret_cast<uintptr_t>(opaque);
}

std::span<std::byte, oob::Handle::kSize> bytesOf(void* handle) {
  return std::span<std::byte, oob::Handle::kSize>(static_cast<std::byte*>(handle), oob::Handle::kSize);
}

// Before v11 there is no context, but each communicator connects from a thread of its own.
Communicator communicatorOf(void* context, int trafficClass) {
  if (const std::shared_ptr<Communicator> known = findCommunicator(numberOf(context))) return *known;
  thread_local const auto ofThisThread = std::make_shared<WorkerSet>();
  return {nullptr, trafficClass, ofThisThread};
}

// The logger is the one thing that tells whether NCCL or RCCL has loaded us. A host that is refused is told
// why, and then the log goes back to the one that we serve.
Status meetHost(ncclDebugLogger_t logger) {
  if (!logger) return Status::Ok;
  static std::mutex mutex;
  static ncclDebugLogger_t served = nullptr;
  const std::lock_guard lock(mutex);
  log::setSink(logger);
  const ncclResult_t result = guard([&] { gpu::chooseRuntime(reinterpret_cast<const void*>(logger)); });
  if (result == ncclSuccess) served = logger;
  log::setSink(served);
  return static_cast<Status>(result);
}

// For an entry point that may enter UCX.
template <class Body>
ncclResult_t setUp(Body body) {
  const ExitLock beforeExit = postponeExit();
  return guard([&] {
    if (!beforeExit) throw Error(Status::InvalidUsage, "nothing can be set up while the process exits");
    return body();
  });
}

// An error from a close would make NCCL abandon its other connections. At exit nothing is left to stop.
template <class Body>
ncclResult_t tearDown(Body body) {
  if (const ExitLock beforeExit = postponeExit()) guard(body);
  return ncclSuccess;
}

}  // namespace

ncclResult_t init(void** context, uint64_t, ncclNetCommConfig_v12_t* config, ncclDebugLogger_t logger,
                  ncclProfilerCallback_t profiler) noexcept {
  if (context) *context = nullptr;
  return setUp([&] {
    if (const Status met = meetHost(logger); met != Status::Ok) return met;
    require(context, "init was given no place for its context");
    telemetry::setProfilerCallback(profiler);
    *context =
        reinterpret_cast<void*>(openContext(config ? config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF));
    return Status::Ok;
  });
}

ncclResult_t initProcessContext(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler) noexcept {
  return setUp([&] {
    if (const Status met = meetHost(logger); met != Status::Ok) return met;
    telemetry::setProfilerCallback(profiler);
    openProcessContext();
    return Status::Ok;
  });
}

ncclResult_t finalize(void* context) noexcept {
  return tearDown([&] { closeContext(numberOf(context)); });
}

ncclResult_t devices(int* count) noexcept {
  return guard([&] {
    require(count, "devices was given a null pointer");
    *count = 0;
    *count = requireRuntime()->devices().count();
  });
}

ncclResult_t getProperties(int device, ncclNetProperties_v12_t* properties) noexcept {
  return guard([&] {
    require(properties, "getProperties was given a null pointer");
    *properties = requireRuntime()->devices().properties(device);
  });
}

ncclResult_t makeVDevice(int* device, ncclNetVDeviceProps_v12_t* members) noexcept {
  return guard([&] {
    require(device && members, "makeVDevice was given a null pointer");
    if (members->ndevs < 1 || members->ndevs > NCCL_NET_MAX_DEVS_PER_NIC_V12) {
      throw Error(Status::InvalidUsage,
                  formatted("cannot fuse %d devices: the limit is 1 to 8, or to 4 before "
                            "NCCL 2.30",
                            members->ndevs));
    }
    const std::shared_ptr<Runtime> runtime = requireRuntime();
    const std::span<const int> wanted = std::span(members->devs).first(members->ndevs);
    if (!runtime->devices().mayFuse(wanted)) return Status::InvalidUsage;
    *device = runtime->devices().fuse(wanted);
    return Status::Ok;
  });
}

ncclResult_t listen(void* context, int device, void* handle, void** listenComm) noexcept {
  if (listenComm) *listenComm = nullptr;
  return setUp([&] {
    require(handle && listenComm, "listen was given a null pointer");
    const std::shared_ptr<Runtime> runtime = requireRuntime();
    const Communicator owner = communicatorOf(context, NCCL_NET_TRAFFIC_CLASS_UNDEF);
    const oob::Handle contents = runtime->connections().listen(
        runtime->sideFor(numberOf(context), *owner.workers, device, owner.trafficClass));
    oob::encode(contents, bytesOf(handle));
    *listenComm = reinterpret_cast<void*>(contents.listener);
  });
}

ncclResult_t connectWithClass(void* context, int device, int trafficClass, void* handle,
                              void** sendComm) noexcept {
  if (sendComm) *sendComm = nullptr;
  return setUp([&] {
    require(handle && sendComm, "connect was given a null pointer");
    const std::shared_ptr<Runtime> runtime = requireRuntime();
    oob::Handle contents = oob::decodeHandle(bytesOf(handle));
    ConnectionHandle connection = runtime->connections().connect(contents, [&] {
      const Communicator owner = communicatorOf(context, trafficClass);
      return runtime->sideFor(numberOf(context), *owner.workers, device, owner.trafficClass);
    });
    oob::encode(contents, bytesOf(handle));
    *sendComm = runtime->wrapped(std::move(connection), telemetry::Direction::Send).release();
  });
}

ncclResult_t connect(void* context, int device, void* handle, void** sendComm,
                     ncclNetDeviceHandle_t**) noexcept {
  return connectWithClass(context, device, NCCL_NET_TRAFFIC_CLASS_UNDEF, handle, sendComm);
}

ncclResult_t accept(void* listenComm, void** recvComm, ncclNetDeviceHandle_t**) noexcept {
  if (recvComm) *recvComm = nullptr;
  return setUp([&] {
    require(listenComm && recvComm, "accept was given a null pointer");
    const std::shared_ptr<Runtime> runtime = requireRuntime();
    *recvComm =
        runtime->wrapped(runtime->connections().accept(numberOf(listenComm)), telemetry::Direction::Receive)
            .release();
  });
}

ncclResult_t closeListen(void* listenComm) noexcept {
  return tearDown([&] {
    if (const std::shared_ptr<Runtime> runtime = findRuntime())
      runtime->connections().closeListener(numberOf(listenComm));
  });
}

ncclResult_t closeComm(void* comm) noexcept {
  return comm ? tearDown([&] { static_cast<Connection*>(comm)->close(); }) : ncclSuccess;
}

ncclResult_t regMr(void* comm, void* data, size_t size, int type, void** mhandle) noexcept {
  return regMrDmaBuf(comm, data, size, type, 0, -1, mhandle);
}

ncclResult_t regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                         void** mhandle) noexcept {
  if (mhandle) *mhandle = nullptr;
  return setUp([&] {
    require(comm && mhandle && (data || size == 0), "regMr was given a null pointer");
    require(type == NCCL_PTR_HOST || type == NCCL_PTR_CUDA, "regMr was given an unknown kind of memory");
    *mhandle =
        static_cast<Connection*>(comm)->registerMemory({data, size, type == NCCL_PTR_CUDA, fd, offset});
  });
}

ncclResult_t deregMr(void* comm, void* mhandle) noexcept {
  if (!comm || !mhandle) return ncclSuccess;
  return tearDown(
      [&] { static_cast<Connection*>(comm)->deregisterMemory(static_cast<Registration*>(mhandle)); });
}

}  // namespace nccl_ucx::net
