#include "telemetry/counters.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <unordered_map>
#include <utility>

#include "base/log.h"
#include "base/status.h"

namespace nccl_ucx::telemetry {
namespace {

constexpr std::chrono::milliseconds kWriteInterval{90};

// A process may end its last communicator and start another, and to a monitor its counts must only grow.
struct EarlierCounts {
  std::mutex mutex;
  uint64_t process = 0;
  std::map<std::string, Totals> ports;
};
// Never destroyed, since NCCL's threads may still call while the process exits.
EarlierCounts* const earlierCounts = new EarlierCounts;

}  // namespace

Counters::~Counters() {
  if (own_.origin.process == 0) return;  // never opened
  const std::lock_guard lock(earlierCounts->mutex);
  earlierCounts->process = own_.origin.process;
  earlierCounts->ports = std::move(own_.ports);
}

void Counters::open(Origin origin, Clock::time_point now, std::function<void(Snapshot)> onWrite) {
  const std::scoped_lock lock(writeMutex_, mutex_, earlierCounts->mutex);
  own_.origin = std::move(origin);
  own_.started = microsecondsOf(now.time_since_epoch());
  onWrite_ = std::move(onWrite);
  changed_ = true;
  if (earlierCounts->process == own_.origin.process) own_.ports = earlierCounts->ports;
  file_ = FileDescriptor::from([] { return memfd_create(kCountersName, MFD_CLOEXEC); });
  if (file_ && fchmod(file_.get(), S_IRUSR) == 0) return;
  log::info("%s; `nccl-ucx top` will not show this process", systemError("cannot make a memfd").what());
  file_ = {};
}

void Counters::update(uint64_t worker, std::vector<LinkCounters> links) {
  const std::lock_guard lock(mutex_);
  std::vector<LinkCounters>& known = links_[worker];
  std::unordered_map<uint64_t, const Totals*> before;
  for (const LinkCounters& link : known) before[link.id] = &link.totals;
  for (const LinkCounters& link : links) {
    Totals gained = link.totals - (before[link.id] ? *before[link.id] : Totals());
    // A failover counts against the port that was left.
    own_.ports[link.homePort].failovers += std::exchange(gained.failovers, 0);
    own_.ports[link.port] += gained;
  }
  changed_ |= !links.empty() || !known.empty();
  known = std::move(links);
}

void Counters::remove(uint64_t worker) {
  const std::lock_guard writing(writeMutex_);
  std::unique_lock lock(mutex_);
  links_.erase(worker);
  const bool wasLast = links_.empty();
  changed_ = true;
  lock.unlock();
  if (wasLast) write();  // no thread is left to publish it
}

void Counters::countPause(Clock::time_point from, Clock::time_point to) {
  const std::lock_guard lock(mutex_);
  if (to > pausedUntil_)
    own_.pausedTime += microsecondsOf(to - std::max(from, std::exchange(pausedUntil_, to)));
}

void Counters::setConnecting(std::optional<Clock::time_point> since) {
  const std::lock_guard lock(mutex_);
  const uint64_t time = microsecondsOf(since.value_or(Clock::time_point()).time_since_epoch());
  changed_ |= std::exchange(own_.connectingSince, time) != time;
}

void Counters::publish(Clock::time_point now) {
  const std::unique_lock writing(writeMutex_, std::try_to_lock);
  if (!writing || now - lastWrite_ < kWriteInterval) return;
  std::unique_lock lock(mutex_);
  if (!std::exchange(changed_, false)) return;
  lock.unlock();
  lastWrite_ = now;
  write();
}

Snapshot Counters::snapshot() const {
  const std::lock_guard lock(mutex_);
  Snapshot snapshot = own_;
  for (const auto& [worker, links] : links_)
    snapshot.links.insert(snapshot.links.end(), links.begin(), links.end());
  return snapshot;
}

void Counters::write() {
  if (onWrite_) onWrite_(snapshot());
  if (!file_) return;
  const std::string bytes = encode(snapshot());
  // `ulimit -f` holds for a memfd too, and going past it would end the job with SIGXFSZ.
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (bytes.size() <= limit.rlim_cur &&
      pwrite(file_.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes))
    return;
  log::info(
      "cannot write %zu bytes of counters, so `nccl-ucx top` will not show this process; check ulimit -f",
      bytes.size());
  file_ = {};
}

}  // namespace nccl_ucx::telemetry
