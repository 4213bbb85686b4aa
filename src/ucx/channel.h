#pragma once

#include <optional>
#include <unordered_map>

#include "base/connection.h"
#include "ucx/region.h"
#include "ucx/session.h"

namespace nccl_ucx::ucx {

// A range that one channel has registered.
struct Memory : Registration {
  std::shared_ptr<Region> region;  // null where the device needs none
  RemoteKeyHandle loopbackKey;     // for flushes
  unsigned transfers = 0;          // unfinished ones
};

// What senders and receivers have in common: memory, failure and the way they end.
// The session owns a channel; until it is closed, the channel keeps the worker alive.
class Channel : public Connection {
 public:
  enum class Output { Done, More, Blocked };

  // A request that is not done.
  struct Wait {
    Clock::time_point since;
    const char* request;
    uint32_t size;
    const char* cause;
  };

  virtual ~Channel() = default;

  Registration* registerMemory(void* address, size_t size, bool onGpu) final;
  void deregisterMemory(Registration* memory) final;
  void close() noexcept final;

  // The rest needs the worker's lock.
  uint32_t number() const { return number_; }
  uint32_t flowIndex() const { return flow_.index(); }
  bool hasFailed() const { return failure_ != Failure::None; }
  bool hasTransfers() const;
  int operations() const { return operations_; }

  // Gives the flow the next thing that this channel has to say.
  virtual Output emit() = 0;
  virtual void onRecord(const Record& record, Bytes body) = 0;
  void onSessionEnded();
  // Requests carry no time, which would cost the data path a clock: their age counts from the first look.
  virtual void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) = 0;

  Channel* next = nullptr;
  bool scheduled = false;

 protected:
  enum class Failure : uint8_t { None, SessionEnded, PeerClosed, Overrun, Aborted };

  Channel(Session& session, Flow& flow, uint32_t number, RecordKind farewell);

  Worker& worker() const { return *worker_; }
  Route routeFor(uint64_t sendingWorker) const;

  // The first failure sticks.
  void fail(Failure failure);
  void failOverrun(uint32_t messageSize, uint32_t bufferSize);
  // Logs the failure, once.
  [[nodiscard]] Status reportFailure();

  // For each operation that UCX has taken and will call back about.
  void countOperations(int change) {
    operations_ += change;
    session_.countOperations(change);
  }
  // The peer may not have all that this end has said, so a close must wait for it.
  void oweDelivery() { owedSync_ = flow_.nextSync(); }
  static void noteWait(Clock::time_point& firstSeen, Clock::time_point now, Wait wait,
                       std::optional<Wait>& oldest);

  // The memory of a buffer, or a stand-in if it needs none. Throws if the NIC could not reach the buffer.
  Memory& memoryFor(Registration* registration, size_t size) {
    return registration ? *static_cast<Memory*>(registration) : withoutHandle(size);
  }

  // Drops what the channel has queued.
  virtual void onFailure() = 0;
  // Gives back what the channel holds of UCX's and the session's. The endpoint is still open.
  virtual void releaseResources(bool keepArrivals) = 0;
  // Whether the peer holds the right to write into one of our buffers.
  virtual bool hasOpenGrants() { return false; }
  virtual void prepare(Memory&) {}

  Session& session_;
  Flow& flow_;

 private:
  Memory& withoutHandle(size_t size);
  void finish(Worker::Lock& lock);
  template <class Condition>
  void waitUntil(Worker::Lock& lock, Condition holds);

  std::shared_ptr<Worker> worker_;
  const uint32_t number_;
  const RecordKind farewell_;
  std::unordered_map<Registration*, std::unique_ptr<Memory>> memories_;
  Memory unregistered_;
  int operations_ = 0;
  uint32_t owedSync_ = 0;
  Failure failure_ = Failure::None;
  bool finished_ = false;
  bool reported_ = false;
  uint32_t overrunMessage_ = 0;
  uint32_t overrunBuffer_ = 0;
};

}  // namespace nccl_ucx::ucx
