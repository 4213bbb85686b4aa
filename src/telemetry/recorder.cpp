#include "telemetry/recorder.h"

#include <cinttypes>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"

namespace nccl_ucx::telemetry {
namespace {

constexpr size_t kCapacity = size_t{1} << 19;  // two buffers of 24 MiB, touched only as far as needed
constexpr size_t kMostFaultText = 16 << 20;
constexpr size_t kChunkSize = 256 << 10;
constexpr std::chrono::milliseconds kInterval{50};
constexpr std::chrono::seconds kSampleInterval{1};
// A disk that takes no chunk for this long has hung.
constexpr std::chrono::seconds kHangTime{2};

const char* nameOf(Direction direction) {
  return direction == Direction::Send ? "send" : "receive";
}

template <class SomeClock>
int64_t nanoseconds() {
  return std::chrono::nanoseconds(SomeClock::now().time_since_epoch()).count();
}

// Integers keep the nanoseconds, which a double of microseconds since 1970 would lose.
std::string microseconds(int64_t nanoseconds) {
  return formatted("%" PRId64 ".%03" PRId64, nanoseconds / 1000, nanoseconds % 1000);
}

// Transfers overlap, so each is a pair of asynchronous events rather than one slice.
// Perfetto files them by name, so that is the connection's title.
void describe(const Event& event, const std::string& title, uint32_t pid, int64_t epochOffset,
              std::string& lines) {
  const char* name = nameOf(event.direction);
  const std::string common =
      formatted(R"("cat":"%s","name":%s,"id":"%u.%)" PRIu64 R"(.%u","pid":%u,"tid":%u,"ts":)", name,
                title.c_str(), event.connection, event.group, event.index, pid, event.connection);
  lines += ",\n{\"ph\":\"b\"," + common + microseconds(event.start + epochOffset);
  lines += R"(,"args":{"size":)" + std::to_string(event.size);
  if (event.wireSize != event.size) lines += R"(,"wireSize":)" + std::to_string(event.wireSize);
  if (event.direction == Direction::Receive) lines += R"(,"capacity":)" + std::to_string(event.capacity);
  lines += R"(,"tag":)" + std::to_string(event.tag) + R"(,"group":)" + std::to_string(event.group);
  lines += R"(,"duration":)" + microseconds(event.end - event.start) + "}}";
  lines += ",\n{\"ph\":\"e\"," + common + microseconds(event.end + epochOffset) + "}";
}

}  // namespace

Recorder::Recorder(const std::string& pattern, const Origin& origin)
    : pid_(origin.pid),
      epochOffset_(nanoseconds<std::chrono::system_clock>() - now()),
      file_(pattern, origin) {
  events_.reserve(kCapacity);
}

// The thread shares the recorder, so that it can be left behind in a write that never returns.
std::shared_ptr<Recorder> Recorder::start(const std::string& pattern, const Origin& origin) {
  std::shared_ptr<Recorder> recorder(new Recorder(pattern, origin));
  recorder->thread_ = startThread("nccl-ucx-trace", [recorder] {
    try {
      recorder->run();
    } catch (const std::exception& error) {
      log::warn("cannot write the trace: %s; the job goes on without a trace", error.what());
    }
  });
  return {recorder.get(), [recorder](Recorder*) mutable { std::exchange(recorder, nullptr)->stop(); }};
}

void Recorder::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const bool flushed = awaitFlush(lock);
  lock.unlock();
  flushed ? thread_.join() : thread_.detach();
}

bool Recorder::awaitFlush(std::unique_lock<std::mutex>& lock) {
  const uint64_t flush = ++flushesAsked_;
  changed_.notify_all();
  for (uint64_t appends = appends_; appends != appendsWhenHung_; appends = appends_) {
    if (changed_.wait_for(lock, kHangTime, [&] { return flushesDone_ >= flush; })) return true;
    if (appends != appends_) continue;
    appendsWhenHung_ = appends;
    log::warn("the trace may be incomplete: its file system has not answered for %ld s",
              static_cast<long>(kHangTime.count()));
  }
  return false;
}

int64_t Recorder::now() {
  return nanoseconds<Clock>();
}

uint32_t Recorder::openConnection(const Route& route, Direction direction) {
  const uint32_t connection = file_.nextConnection();
  const std::string title = (direction == Direction::Send ? "send to " : "receive from ") + route.peerName;
  const std::lock_guard lock(mutex_);
  lines_ += formatted(
      R"(,%s{"ph":"M","name":"thread_name","pid":%u,"tid":%u,"args":{"name":%s,"connection":"%016)" PRIx64
      R"(","direction":"%s","peer":"%016)" PRIx64 R"(","peerName":%s,"device":%s}})",
      "\n", pid_, connection, jsonText(title).c_str(), route.connection, nameOf(direction), route.peerProcess,
      jsonText(route.peerName).c_str(), jsonText(route.device).c_str());
  newTitles_.emplace(connection, jsonText(title));
  ++openConnections_;
  return connection;
}

void Recorder::closeConnection(uint32_t connection) {
  std::unique_lock lock(mutex_);
  closed_.push_back(connection);
  if (--openConnections_ == 0) awaitFlush(lock);
}

// The caller may be a signal handler that holds the lock.
void Recorder::flushAtExit() {
  if (std::unique_lock lock(mutex_, std::try_to_lock); lock && openConnections_ > 0) awaitFlush(lock);
}

void Recorder::record(const Event& event) {
  const std::lock_guard lock(mutex_);
  if (events_.size() < kCapacity) return events_.push_back(event);
  overflowed_ = true;
}

void Recorder::record(const Fault& fault) {
  const std::string line = formatted(
      R"(,%s{"ph":"i","s":"p","cat":"fault","name":"%s","pid":%u,"tid":0,"ts":%s,"args":{"device":%s,"peer":"%016)" PRIx64
      R"(","peerName":%s,"text":%s}})",
      "\n", fault.name, pid_, microseconds(now() + epochOffset_).c_str(), jsonText(fault.port).c_str(),
      fault.peerProcess, jsonText(fault.peerName).c_str(), jsonText(fault.text).c_str());
  const std::lock_guard lock(mutex_);
  if (lines_.size() < kMostFaultText) {
    lines_ += line;
  } else {
    overflowed_ = true;
  }
}

void Recorder::record(Snapshot snapshot) {
  auto latest = std::make_shared<const Snapshot>(std::move(snapshot));
  const std::lock_guard lock(mutex_);
  snapshot_.swap(latest);
}

std::string Recorder::sample(const Snapshot& snapshot) {
  const int64_t time = now();
  if (time < nextSample_ || (!file_.isStarted() && snapshot.connectingSince == 0)) return {};
  nextSample_ = time + std::chrono::nanoseconds(kSampleInterval).count();
  return sampler_.describe(snapshot, time / 1000, microseconds(time + epochOffset_));
}

void Recorder::run() {
  std::vector<Event> taken;
  taken.reserve(kCapacity);
  bool warned = false;
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    last = stopping_;
    const uint64_t flush = flushesAsked_;
    taken.swap(events_);
    titles_.merge(newTitles_);
    const std::vector<uint32_t> closed = std::exchange(closed_, {});
    std::string lines = std::exchange(lines_, {});
    const bool overflowed = std::exchange(overflowed_, false);
    const std::shared_ptr<const Snapshot> snapshot = snapshot_;
    lock.unlock();
    if (snapshot) lines += sample(*snapshot);
    if (overflowed) lines += file_.lossLine("memory");
    if (overflowed && !std::exchange(warned, true)) log::warn("the trace has gaps: its disk cannot keep up");
    write(taken, std::move(lines));
    taken.clear();
    for (const uint32_t connection : closed) titles_.erase(connection);
    lock.lock();
    flushesDone_ = flush;
    changed_.notify_all();
    changed_.wait_for(lock, kInterval, [&] { return stopping_ || flushesAsked_ > flushesDone_; });
  }
}

void Recorder::write(const std::vector<Event>& events, std::string lines) {
  for (const Event& event : events) {
    describe(event, titles_.at(event.connection), pid_, epochOffset_, lines);
    if (lines.size() < kChunkSize) continue;
    file_.append(std::exchange(lines, {}));
    ++appends_;
  }
  file_.append(lines);
  ++appends_;
}

}  // namespace nccl_ucx::telemetry
