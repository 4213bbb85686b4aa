#include "trace/recorder.h"

#include <cinttypes>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"

namespace nccl_ucx::trace {
namespace {

constexpr size_t kCapacity = size_t{1} << 19;  // two buffers of 24 MiB, touched only as far as needed
constexpr size_t kChunkSize = 256 << 10;
constexpr std::chrono::milliseconds kInterval{50};
constexpr std::chrono::seconds kFlushTime{10};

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
  thread_ = startThread("nccl-ucx-trace", [this] {
    try {
      run();
    } catch (const std::exception& error) {
      log::warn("cannot write the trace: %s; the job goes on without a trace", error.what());
    }
  });
}

Recorder::~Recorder() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_all();
  thread_.join();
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
  if (--openConnections_ > 0) return;
  const uint64_t flush = ++flushesAsked_;
  changed_.notify_all();
  changed_.wait_for(lock, kFlushTime, [&] { return flushesDone_ >= flush; });
}

void Recorder::record(const Event& event) {
  const std::lock_guard lock(mutex_);
  if (events_.size() < kCapacity) return events_.push_back(event);
  overflowed_ = true;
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
    lock.unlock();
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
    if (lines.size() >= kChunkSize) file_.append(std::exchange(lines, {}));
  }
  file_.append(lines);
}

}  // namespace nccl_ucx::trace
