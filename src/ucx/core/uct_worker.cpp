#include "ucx/core/uct_worker.h"

#include "base/clock.h"
#include "base/headroom.h"
#include "proto/peer/timers.h"
#include "ucx/config/library.h"
#include "ucx/config/progress_queue.h"
#include "ucx/core/tcp_endpoint.h"

namespace nccl_ucx::ucx {
namespace {

constexpr size_t kAddressSpaceForWorker = 2 << 20;
// UCX's own thread, with its stack and pipes, and an interface with its first buffers.
constexpr size_t kDescriptorsForInterface = 12;
constexpr size_t kAddressSpaceForInterface = 32 << 20;
// Some to spare, since UCX stops listening for good if it cannot accept.
constexpr size_t kDescriptorsForSocket = 16;
constexpr size_t kAddressSpaceForSocket = 2 << 20;

}  // namespace

UctWorker::UctWorker(Ports& ports, int trafficClass, PacketHandler& packets, const Wakeup& wakeup)
    : ports_(ports), trafficClass_(trafficClass), packets_(packets), wakeup_(wakeup) {
  const std::string what = "cannot create a UCX worker";
  requireAddressSpace(kAddressSpaceForWorker, what);
  callbackSize_ = progressEntrySize();
  ucs_async_context_t* async = nullptr;
  check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async), what);
  async_.reset(async);
  uct_worker_h worker = nullptr;
  check(uct_worker_create(async, UCS_THREAD_MODE_SERIALIZED, &worker), what);
  handle_.reset(worker);
}

// What is left at the deadline is destroyed, which is safe since no progress follows.
UctWorker::~UctWorker() {
  loopbacks_.clear();
  const Clock::time_point deadline = Clock::now() + proto::kSuspicion;  // cancelling needs no peer
  while (!cancelled_.empty() && Clock::now() < deadline) progress();
}

Interface& UctWorker::open(int port, Use use) {
  if (const auto found = interfaces_.find({port, use}); found != interfaces_.end()) return found->second;
  const SetupScope scope;
  const std::string what = "cannot open a UCX interface on " + ports_.devices()[port].name;
  requireDescriptors(kDescriptorsForInterface, what);
  requireAddressSpace(kAddressSpaceForInterface, what);
  const Tuning tuning = use == Use::Control ? ports_.controlTuningFor(port, trafficClass_)
                                            : ports_.tuningFor(port, trafficClass_);
  Interface& opened =
      interfaces_.try_emplace({port, use}, ports_.domain(port), handle_.get(), tuning, packets_, wakeup_)
          .first->second;
  wakeup_.signal();  // there is another descriptor to watch
  return opened;
}

Loopback& UctWorker::loopback(int port) {
  return loopbacks_.try_emplace(port, interface(port), cancelled_).first->second;
}

EndpointHandle UctWorker::openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) {
  const SetupScope scope;
  const bool hasOwnClass = path.role == oob::PathRole::Control && ports_.hasControlClass(path.localPort);
  Interface& on = open(path.localPort, hasOwnClass ? Use::Control : Use::Data);
  if (on.device().rdma) {
    const unsigned pathIndex = on.domain().nextPathIndex(path.role == oob::PathRole::BulkOut);
    return EndpointHandle(new RdmaEndpoint(on, pathIndex, observer, cancelled_));
  }
  const std::string what = "cannot create a UCX endpoint on " + on.device().name;
  requireDescriptors(kDescriptorsForSocket + TcpEndpoint::countUnconnected(), what);
  requireAddressSpace(kAddressSpaceForSocket, what);
  return EndpointHandle(new TcpEndpoint(on, observer));
}

// As uct_worker_progress, which is inline and so would take the entries to be as large as in the UCX of the
// build.
unsigned UctWorker::progress() {
  unsigned events = 0;
  for (auto* entry = reinterpret_cast<const std::byte*>(handle_.get());; entry += callbackSize_) {
    ProgressCallback callback;
    std::memcpy(&callback, entry, sizeof callback);
    if (!callback.function) break;
    events += callback.function(callback.argument);
  }
  if (!cancelled_.empty()) destroyDrained();
  return events;
}

void UctWorker::destroyDrained() {
  std::erase_if(cancelled_, [](const auto& endpoint) { return endpoint->drain(); });
}

bool UctWorker::arm(std::vector<pollfd>& watched) {
  for (auto& [key, interface] : interfaces_) {
    if (!interface.arm()) return false;
    if (interface.descriptor() >= 0) watched.push_back({interface.descriptor(), POLLIN, 0});
  }
  // What came just before the arming raises no event.
  return progress() == 0;
}

}  // namespace nccl_ucx::ucx
