#include "ucx/worker.h"

#include "base/random.h"

namespace nccl_ucx::ucx {
namespace {

oob::PeerInfo describeProcess(const Settings& settings) {
  oob::PeerInfo self = oob::thisProcess();
  self.credits = p2p::ReceiveWindow::initialFor(settings.eagerWindow);
  return self;
}

}  // namespace

Worker::Worker(const Shared& shared, int trafficClass)
    : shared_(shared),
      id_(randomNumber()),
      self_(describeProcess(shared.settings)),
      uct_(shared.ports, trafficClass, *this, wakeup_),
      helpers_(shared.ports, shared.settings, uct_, wakeup_),
      engine_(std::in_place, id_, helpers_, shared.dialer, shared.settings, shared.process) {}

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
  info.direct = interface.device().takesDirectPath(shared_.settings);
  info.failover = shared_.settings.failover && interface.device().canFailOver();
  info.speed = interface.device().speed;
  info.parallelPaths = helpers_.parallelism(port).paths;
  return info;
}

oob::Routing Worker::beginConnect(uint64_t peerWorker, const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  return engine_->sessionToCall(peerWorker, channel).routing();
}

void Worker::onSessionRefused(const oob::SessionId& session) {
  const std::lock_guard lock(mutex_);
  engine_->onSessionRefused(session);
}

void Worker::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  engine_->onFrame(frame, channel, Clock::now());
  engine_->pump();
}

void Worker::tick() {
  std::unique_lock lock(mutex_);
  progress();
  const Clock::time_point now = Clock::now();
  engine_->tick(now);
  engine_->pump();
  lock.unlock();
  shared_.process.counters.publish(now);
}

bool Worker::serveIdle(std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  const bool idle = !progress() && uct_.arm(watched) && helpers_.arm();
  engine_->pump();
  return idle && !engine_->hasDelayedAcks();
}

}  // namespace nccl_ucx::ucx
