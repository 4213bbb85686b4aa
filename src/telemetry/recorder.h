#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/connection.h"
#include "telemetry/fault.h"
#include "telemetry/file.h"
#include "telemetry/sampler.h"

namespace nccl_ucx::telemetry {

enum class Direction : uint8_t { Send, Receive };

// One buffer's transfer.
struct Event {
  int64_t start;  // nanoseconds of the steady clock
  int64_t end;
  uint64_t group;
  uint32_t connection;
  uint32_t size;
  uint32_t wireSize;
  uint32_t capacity;
  int tag;
  uint8_t index;  // in the group
  Direction direction;
};

// Takes events from the data path into a buffer of fixed size, and writes them on a thread of its own, so
// that a slow disk costs events and never time.
class Recorder {
 public:
  // Its last owner waits until the file is whole, or the disk has hung.
  static std::shared_ptr<Recorder> start(const std::string& pattern, const Origin& origin);

  static int64_t now();

  uint32_t openConnection(const Route& route, Direction direction);
  // After the last one, waits likewise.
  void closeConnection(uint32_t connection);
  void flushAtExit();
  void record(const Event& event);
  void record(const Fault& fault);
  // The latest is recorded once a second.
  void record(Snapshot snapshot);

 private:
  Recorder(const std::string& pattern, const Origin& origin);

  void stop();
  bool awaitFlush(std::unique_lock<std::mutex>& lock);
  void run();
  std::string sample(const Snapshot& snapshot);
  void write(const std::vector<Event>& events, std::string lines);

  const uint32_t pid_;
  const int64_t epochOffset_;
  File file_;
  // These three are the writing thread's own.
  std::unordered_map<uint32_t, std::string> titles_;
  Sampler sampler_;
  int64_t nextSample_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> events_;
  std::string lines_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::unordered_map<uint32_t, std::string> newTitles_;
  std::vector<uint32_t> closed_;
  bool overflowed_ = false;
  size_t openConnections_ = 0;
  uint64_t flushesAsked_ = 0;
  uint64_t flushesDone_ = 0;
  bool stopping_ = false;
  std::atomic<uint64_t> appends_ = 0;
  std::optional<uint64_t> appendsWhenHung_;
  std::thread thread_;
};

}  // namespace nccl_ucx::telemetry
