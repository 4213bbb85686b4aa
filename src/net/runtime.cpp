#include "net/runtime.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "gpu/staged.h"
#include "net/exit.h"
#include "telemetry/observed.h"
#include "telemetry/profiler.h"
#include "ucx/device/cores.h"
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
telemetry::Origin originOf(const Settings& settings, const Environment& environment) {
  const auto number = [&](std::initializer_list<std::string_view> names) {
    const int64_t value = parseInteger(firstOf(environment, names)).value_or(-1);
    return value >= 0 && value <= INT32_MAX ? static_cast<int32_t>(value) : -1;
  };
  std::string_view job = settings.jobId;
  if (job.empty()) job = firstOf(environment, {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"});
  if (const std::string_view run = valueOf(environment, "TORCHELASTIC_RUN_ID"); job.empty() && run != "none")
    job = run;
  const oob::PeerInfo self = oob::thisProcess();
  return {self.host,
          self.pid,
          self.process,
          number({"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}),
          std::string(job.substr(0, telemetry::kLongestJobId)),
          std::max(number({"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}), 0)};
}

}  // namespace

// A worker with its progress thread, known to the connection manager.
class Runtime::RunningWorker {
 public:
  RunningWorker(std::shared_ptr<Runtime> runtime, int trafficClass)
      : runtime_(std::move(runtime)),
        worker_({runtime_->settings_, runtime_->ports_, runtime_->spareThreads_, runtime_->process_},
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
  ProgressThread& thread() { return *thread_; }

  // In place of `delete`, for its last owner.
  static void retire(RunningWorker* self) noexcept {
    try {
      self->worker_.deliverLast();
      if (self->worker_.owesDelivery())
        return startThread("nccl-ucx-end", [self] { self->linger(); }).detach();
    } catch (const std::exception& error) {
      log::warn("cannot wait for the last messages to arrive: %s", error.what());
    }
    delete self;
  }

 private:
  void linger() {
    for (;; std::this_thread::sleep_for(proto::kTick)) {
      const ExitLock beforeExit = postponeExit();
      if (!beforeExit) return;
      if (!worker_.owesDelivery()) return delete this;
    }
  }

  const std::shared_ptr<Runtime> runtime_;
  ucx::Worker worker_;
  std::optional<ProgressThread> thread_;
};

Runtime::Runtime(const DeviceTable::Entries& earlierDevices)
    : environment_(processEnvironment()),
      settings_(parseSettings(environment_)),
      ports_(ucx::discoverDevices(settings_, environment_), settings_, environment_),
      spareThreads_(ucx::countSpareCores(environment_)),
      devices_(ports_.devices(), settings_, earlierDevices),
      router_(ports_.devices()),
      process_(randomNumber(), std::max(settings_.eagerBudget, settings_.eagerWindow), time_),
      recorder_(settings_.trace.empty()
                    ? nullptr
                    : telemetry::Recorder::start(settings_.trace, originOf(settings_, environment_))),
      connections_(settings_, router_, process_) {
  if (recorder_) process_.onFault = [this](const telemetry::Fault& fault) { recorder_->record(fault); };
  if (!settings_.counters) return;
  const auto record = [this](telemetry::Snapshot snapshot) { recorder_->record(std::move(snapshot)); };
  process_.counters.open(originOf(settings_, environment_), Clock::now(),
                         recorder_ ? std::function(record) : nullptr);
}

std::shared_ptr<ucx::Worker> Runtime::workerFor(WorkerSet& set, int trafficClass) {
  const std::lock_guard lock(workerSetsMutex_);
  std::shared_ptr<ucx::Worker> worker = set[trafficClass].lock();
  if (worker && worker->self().pid == static_cast<uint32_t>(getpid())) return worker;
  const std::shared_ptr<RunningWorker> running(new RunningWorker(shared_from_this(), trafficClass),
                                               RunningWorker::retire);
  worker = {running, &running->worker()};
  set[trafficClass] = worker;
  return worker;
}

void Runtime::open(cm::Side& side, int port, std::vector<oob::PortInfo>& list) {
  const oob::Address address =
      cm::Router::forPeers(connections_.listenOn(devices_.port(port).presentAddress()), port);
  list.push_back(side.worker->portInfo(port));
  if (std::ranges::count(side.self.controlAddresses, address) == 0)
    side.self.controlAddresses.push_back(address);
}

cm::Side Runtime::sideFor(uintptr_t context, WorkerSet& set, int device, int trafficClass) {
  const std::vector<int>& ports = devices_.portsOf(device);
  cm::Side side{
      context, workerFor(set, devices_.port(ports.front()).rdma ? std::max(trafficClass, -1) : -1), {}, {}};
  side.self = side.worker->self();
  if (!settings_.failover) {
    for (const int port : ports) open(side, port, side.ports);
    return side;
  }

  // A NIC that is down may have no address, and any other will then do.
  std::optional<Error> failure;
  const auto tryTo = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      log::info("a connection on %s has one link less: %s", devices_.port(ports.front()).name.c_str(),
                error.what());
      if (!failure) failure = error;
    }
  };
  for (const int port : ports) tryTo([&] { open(side, port, side.ports); });
  // The first interface may be on the very NIC that dies.
  if (const oob::Address& spare = devices_.port(ports.front()).spareControlAddress;
      spare.isIp() && !spare.needsScope())
    tryTo([&] { side.self.controlAddresses.push_back(connections_.listenOn(spare)); });
  if (const std::optional<int> standby = ucx::standbyFor(ports_.devices(), ports.front());
      standby && ports.size() == 1)
    tryTo([&] { open(side, *standby, side.ports.empty() ? side.ports : side.standby); });
  if (side.ports.empty()) throw Error(*failure);
  return side;
}

ConnectionHandle Runtime::wrapped(ConnectionHandle connection, telemetry::Direction direction) {
  if (!connection) return nullptr;
  const ucx::Device& port = devices_.port(connection->route().port);
  if (port.gpu == ucx::GpuAccess::Staged) connection = gpu::staged(std::move(connection));
  return telemetry::observed(std::move(connection), direction,
                             {recorder_, telemetry::findProfilerCallback(), port.rdma});
}

void Runtime::halt() {
  const std::unique_lock lock(runningMutex_, std::try_to_lock);
  const std::set<RunningWorker*> running = lock ? running_ : std::set<RunningWorker*>();
  for (RunningWorker* each : running) each->worker().beginExit();
  for (RunningWorker* each : running) each->thread().awaitDelivery();
  const Clock::time_point deadline = Clock::now() + proto::kSuspicion;
  connections_.halt(deadline);
  for (RunningWorker* each : running) {
    each->thread().halt(deadline);
    each->worker().haltHelpers(deadline);
  }
  if (recorder_) recorder_->flushAtExit();
}

}  // namespace nccl_ucx::net
