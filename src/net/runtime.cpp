#include "net/runtime.h"

#include <algorithm>

#include <unistd.h>

#include "link/route.h"
#include "trace/traced.h"

namespace nccl_ucx::net {
namespace {

std::shared_ptr<trace::Recorder> makeRecorder(const Settings& settings) {
  if (settings.trace.empty()) return nullptr;
  const link::Party self = link::thisProcess();
  return std::make_shared<trace::Recorder>(settings.trace, trace::Origin{self.host, self.pid, self.process});
}

}  // namespace

Runtime::Runtime(const DeviceTable::Entries& earlierDevices)
    : environment_(processEnvironment()),
      settings_(parseSettings(environment_)),
      devices_(ucx::discoverDevices(settings_, environment_), earlierDevices),
      recorder_(makeRecorder(settings_)),
      exchange_(housekeeper_, settings_.peerTimeout) {
  housekeeper_.start(exchange_);
}

Runtime::~Runtime() {
  housekeeper_.stop();
}

Workers Runtime::workersFor(WorkerSet& set, int device, int trafficClass) {
  Workers workers;
  const std::lock_guard lock(workersMutex_);
  for (const int port : devices_.portsOf(device)) {
    const Lane lane{port, devices_.port(port).rdma ? std::max(trafficClass, -1) : -1};
    std::shared_ptr<ucx::Worker> worker = set[lane].lock();
    const bool usable =
        worker && !worker->isRetired() && worker->self().pid == static_cast<uint32_t>(getpid());
    if (!usable) set[lane] = worker = makeWorker(lane);
    workers.push_back(std::move(worker));
  }
  return workers;
}

std::shared_ptr<ucx::Worker> Runtime::detour(WorkerSet& set, const ucx::Worker& asked,
                                             const link::Party& peer) {
  if (asked.device().rdma || devices_.portCount() == 1) return nullptr;
  const std::string name = link::interfaceTowards(asked.device().linkAddress, peer.ip);
  if (name == asked.device().name) return nullptr;
  for (int port = 0; port < devices_.portCount(); ++port) {
    if (devices_.port(port).name == name) return workersFor(set, port, -1)[0];
  }
  return nullptr;
}

std::shared_ptr<ucx::Worker> Runtime::makeWorker(const Lane& lane) {
  std::shared_ptr<ucx::Context>& context = contexts_[lane];
  if (!context) {
    const ucx::Device& device = devices_.port(lane.first);
    context = std::make_shared<ucx::Context>(device, ucx::tune(device, settings_, environment_, lane.second));
  }
  // The deleter lets go of the runtime at once, since weak pointers keep the deleter itself.
  std::shared_ptr<ucx::Worker> worker(new ucx::Worker(context, settings_),
                                      [runtime = shared_from_this()](ucx::Worker* doomed) mutable {
                                        runtime->housekeeper_.remove(*doomed);
                                        delete doomed;
                                        runtime.reset();
                                      });
  housekeeper_.add(*worker);
  return worker;
}

ConnectionHandle Runtime::traced(ConnectionHandle connection, trace::Direction direction) {
  if (!connection || !recorder_) return connection;
  return trace::traced(std::move(connection), direction, recorder_);
}

}  // namespace nccl_ucx::net
