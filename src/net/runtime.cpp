#include "net/runtime.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "telemetry/traced.h"
#include "ucx/device/devices.h"
#include "ucx/device/standby.h"

namespace nccl_ucx::net {
namespace {

std::string_view firstOf(const Environment& environment, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const std::string_view value = valueOf(environment, name); !value.empty()) return value;
  }
  return {};
}

// torchrun and mpirun come before Slurm, inside whose tasks they may start several ranks.
telemetry::Origin originOf(const Environment& environment) {
  const oob::PeerInfo self = oob::thisProcess();
  const int64_t rank =
      parseInteger(firstOf(environment, {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}))
          .value_or(-1);
  return {self.host, self.pid, self.process, rank >= 0 && rank <= INT32_MAX ? static_cast<int32_t>(rank) : -1,
          std::string(firstOf(environment, {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}).substr(0, 64))};
}

}  // namespace

// A worker with its progress thread, known to the connection manager.
class Runtime::RunningWorker {
 public:
  RunningWorker(std::shared_ptr<Runtime> runtime, int trafficClass)
      : runtime_(std::move(runtime)),
        worker_({runtime_->settings_, runtime_->ports_, runtime_->process_, runtime_->connections_},
                trafficClass),
        thread_(std::in_place, worker_) {
    runtime_->connections_.add(worker_);
    const std::lock_guard lock(runtime_->runningMutex_);
    runtime_->running_.insert(this);
  }
  RunningWorker(const RunningWorker&) = delete;
  RunningWorker& operator=(const RunningWorker&) = delete;

  ~RunningWorker() {
    runtime_->connections_.remove(worker_);
    std::unique_lock lock(runtime_->runningMutex_);
    runtime_->running_.erase(this);
    lock.unlock();
    thread_.reset();
    try {
      worker_.runTasks();  // a connect request that has just come still gets its refusal
    } catch (const std::exception& error) {
      log::warn("cannot close a connection: %s", error.what());
    }
  }

  ucx::Worker& worker() { return worker_; }
  void halt(Clock::time_point deadline) {
    thread_->halt(deadline);
    worker_.haltHelpers(deadline);
  }

 private:
  const std::shared_ptr<Runtime> runtime_;
  ucx::Worker worker_;
  std::optional<ProgressThread> thread_;
};

Runtime::Runtime(const DeviceTable::Entries& earlierDevices)
    : environment_(processEnvironment()),
      settings_(parseSettings(environment_)),
      ports_(ucx::discoverDevices(settings_, environment_), settings_, environment_),
      devices_(ports_.devices(), settings_, earlierDevices),
      router_(ports_.devices()),
      process_(std::max(settings_.eagerBudget, settings_.eagerWindow), time_),
      recorder_(settings_.trace.empty()
                    ? nullptr
                    : telemetry::Recorder::start(settings_.trace, originOf(environment_))),
      connections_(settings_, router_) {
  if (settings_.counters) process_.counters.open(originOf(environment_));
  if (recorder_) process_.onFault = [this](const telemetry::Fault& fault) { recorder_->record(fault); };
}

std::shared_ptr<ucx::Worker> Runtime::workerFor(WorkerSet& set, int trafficClass) {
  const std::lock_guard lock(workerSetsMutex_);
  std::shared_ptr<ucx::Worker> worker = set[trafficClass].lock();
  if (worker && worker->self().pid == static_cast<uint32_t>(getpid())) return worker;
  const std::shared_ptr<RunningWorker> running =
      std::make_unique<RunningWorker>(shared_from_this(), trafficClass);
  worker = {running, &running->worker()};
  set[trafficClass] = worker;
  return worker;
}

cm::Side Runtime::sideFor(uintptr_t context, WorkerSet& set, int device, int trafficClass) {
  const std::vector<int>& ports = devices_.portsOf(device);
  cm::Side side{
      context, workerFor(set, devices_.port(ports.front()).rdma ? std::max(trafficClass, -1) : -1), {}, {}};
  side.self = side.worker->self();
  const auto open = [&](int port, std::vector<oob::PortInfo>& list) {
    const oob::Address address =
        cm::Router::forPeers(connections_.listenOn(devices_.port(port).controlAddress), port);
    list.push_back(side.worker->portInfo(port));
    if (std::ranges::count(side.self.controlAddresses, address) == 0)
      side.self.controlAddresses.push_back(address);
  };
  for (const int port : ports) open(port, side.ports);
  if (!settings_.failover) return side;
  try {
    // The first interface may be on the very NIC that dies.
    if (const oob::Address& spare = devices_.port(ports.front()).spareControlAddress;
        spare.isIp() && !spare.needsScope())
      side.self.controlAddresses.push_back(connections_.listenOn(spare));
    if (ports.size() > 1) return side;
    if (const std::optional<int> standby = ucx::standbyFor(ports_.devices(), ports.front()))
      open(*standby, side.standby);
  } catch (const Error& error) {
    log::info("a connection on %s has no standby: %s", side.ports.front().name.c_str(), error.what());
  }
  return side;
}

ConnectionHandle Runtime::traced(ConnectionHandle connection, telemetry::Direction direction) {
  if (!connection || !recorder_) return connection;
  return telemetry::traced(std::move(connection), direction, recorder_);
}

void Runtime::halt() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  connections_.halt(deadline);
  const std::unique_lock lock(runningMutex_, std::try_to_lock);
  if (!lock) return;
  for (RunningWorker* worker : running_) worker->halt(deadline);
}

}  // namespace nccl_ucx::net
