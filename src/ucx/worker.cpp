#include "ucx/worker.h"

#include <thread>

#include "base/random.h"
#include "ucx/device/sysfs.h"

namespace nccl_ucx::ucx {
namespace {

oob::PeerInfo describeProcess(const Worker::Shared& shared) {
  oob::PeerInfo self = oob::thisProcess();
  self.key = shared.process.peers.key();
  self.credits = proto::stream::ReceiveWindow::initialFor(shared.settings.eagerWindow);
  return self;
}

}  // namespace

Worker::Worker(const Shared& shared, int trafficClass)
    : shared_(shared),
      id_(randomNumber()),
      self_(describeProcess(shared)),
      uct_(shared.ports, trafficClass, *this, wakeup_),
      helpers_(shared.ports, shared.settings, shared.spareThreads, uct_, landings_, wakeup_),
      engine_(std::in_place, id_, static_cast<Transport&>(*this), landings_, shared.settings,
              shared.process) {}

Worker::~Worker() {
  engine_.reset();
}

void Worker::post(std::function<void()> task) {
  const std::lock_guard lock(tasksMutex_);
  tasks_.push_back(std::move(task));
  if (tasks_.size() == 1) wakeup_.signal();
}

void Worker::runTasks() {
  const std::lock_guard running(runningMutex_);
  std::unique_lock lock(tasksMutex_);
  const std::vector<std::function<void()>> tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
}

oob::PortInfo Worker::portInfo(int port) {
  const std::lock_guard lock(mutex_);
  const Interface& interface = uct_.interface(port);
  oob::PortInfo info = interface.describe();
  info.index = port;
  info.failover = shared_.settings.failover && interface.device().canFailOver();
  info.speed = interface.device().speed;
  info.width = helpers_.width(port);
  return info;
}

std::shared_ptr<const proto::Keys> Worker::pin(int port, const MemoryRange& range) {
  const std::shared_ptr<Region> region = shared_.ports.pin(port, range, id_);
  return {region, region ? &region->keys() : nullptr};
}

bool Worker::hasCarrier(int port) const {
  const Device& device = shared_.ports.devices()[port];
  return Sysfs().hasCarrier(device.name, device.rdma);
}

void Worker::withEngine(const std::function<void(proto::Engine&)>& use) {
  const std::lock_guard lock(mutex_);
  use(*engine_);
  engine_->pump();
}

// What has come is read first, so that no timer runs out for want of a look.
void Worker::tick() {
  constexpr int kMostLooks = 256;
  withEngine([&](proto::Engine& engine) {
    for (int look = 0; look < kMostLooks && progress(); ++look) {
    }
    engine.tick();
  });
  shared_.process.counters.publish(Clock::now());
}

Worker::Due Worker::serveIdle(std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  engine_->pollAll();
  const bool idle = !progress() && uct_.arm(watched) && helpers_.arm();
  engine_->pump();
  return !idle ? Due::Now : engine_->needsPolling() ? Due::Soon : Due::OnEvent;
}

void Worker::progressUntil(Lock& lock, const std::function<bool()>& holds) {
  constexpr std::chrono::microseconds kSpinTime{200};
  for (Clock::time_point lastEvent = Clock::now(); !holds();) {
    if (progress()) {
      lastEvent = Clock::now();
      if (holds()) return;
    }
    lock.unlock();
    if (Clock::now() - lastEvent < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSpinTime);
    }
    lock.lock();
  }
}

void Worker::deliverLast() {
  Lock lock(mutex_);
  proto::Lingering lingering(*engine_, proto::Lingering::By::LastClose);
  progressUntil(lock, [&] { return lingering.isOver(); });
}

bool Worker::owesDelivery() {
  const std::lock_guard lock(mutex_);
  return engine_->owesDelivery();
}

void Worker::beginExit() {
  exiting_ = true;
  wakeup_.signal();
}

bool Worker::isReadyForExit() {
  const std::lock_guard lock(mutex_);
  if (!exit_) exit_.emplace(*engine_, proto::Lingering::By::Exit);
  return exit_->isOver();
}

}  // namespace nccl_ucx::ucx
