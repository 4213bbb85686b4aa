#pragma once

#include <optional>
#include <vector>

#include "base/connection.h"
#include "proto/connection/peer.h"
#include "proto/path/rail.h"

namespace nccl_ucx::proto {

// What a sender and a receiver have in common: how they fail, and how they close.
//
// Each end sends one Close, when it is closed here or has heard the other's. A sender's follows its last byte
// and counts its records, so a receiver knows when nothing more will land.
class ConnectionEnd {
 public:
  enum class State : uint8_t {
    Active,
    // The rest are final, and say why requests fail.
    PeerClosed,
    SessionEnded,
    Overrun,
    ClosedHere,
  };

  // A request that is not done.
  struct Wait {
    Duration since;
    uint32_t size;
    telemetry::Awaited awaited;
  };

  ConnectionEnd(const ConnectionEnd&) = delete;
  ConnectionEnd& operator=(const ConnectionEnd&) = delete;
  virtual ~ConnectionEnd();

  // The same at both ends.
  uint32_t id() const { return id_; }
  bool isSender() const { return isSender_; }
  const Peer& peer() const { return peer_; }
  const std::vector<Rail*>& rails() const { return rails_; }
  // Those of its rails, and then the standby's. Memory is registered on each.
  const std::vector<const Link*>& links() const { return links_; }
  bool failsOver() const { return rails_.front()->local().failover; }
  Path& controlPath() const { return control_; }
  bool isActive() const { return state_ == State::Active; }
  // Whom NCCL's requests lead back to.
  void setOwner(Connection* owner) { owner_ = owner; }

  // Throws for a record that makes no sense here.
  virtual void onRecord(Path& path, const Record& record, Bytes body) = 0;
  // A short cut for a Put that is all of its message. False if it has done nothing.
  virtual bool takeWhole(Path& /*path*/, const Record& /*record*/) { return false; }
  virtual void tick() {}
  // For an end that is in the worker's list. Returns whether it is to stay there.
  virtual bool poll() { return false; }
  void onSessionEnded();
  // Requests carry no time, which would cost the data path a clock: their age counts from the first look.
  virtual void findOldestWait(Duration now, std::optional<Wait>& oldest) = 0;

  // Fails the requests that are not done, and tells the other end.
  void close() {
    isClosedHere_ = true;
    end(State::ClosedHere);
  }
  virtual bool hasRequests() const = 0;
  // Whether the network may still read or write one of NCCL's buffers.
  virtual bool isMemoryInUse() = 0;
  // Memory of its own that the other end may write to until its Close comes; null if there is none.
  virtual std::shared_ptr<void> exposedMemory() const { return nullptr; }

  // Logs the failure, once, and returns what `test` should.
  [[nodiscard, gnu::cold, gnu::noinline]] Status reportFailure();

  ConnectionEnd* next = nullptr;
  bool isPolled = false;

 protected:
  ConnectionEnd(Peer& peer, std::vector<Rail*> rails, uint32_t id, bool isSender);

  State state() const { return state_; }
  bool isClosedHere() const { return isClosedHere_; }
  // The first cause sticks.
  [[gnu::cold, gnu::noinline]] void end(State cause);
  // Drops what is queued, and sends the Close if it is time.
  virtual void onEnded() = 0;
  [[gnu::cold, gnu::noinline]] void failOverrun(uint32_t messageSize, uint32_t bufferSize);
  void onOverrun(const Record& record);
  void askToBePolled() {
    if (!std::exchange(isPolled, true)) peer_.polled.push(*this);
  }

  // To the other end.
  void post(Record record, Bytes body = {});
  bool isTcp() const { return isTcp_; }

  // A buffer's memory, or a stand-in if it needs none. Throws if the network could not reach the buffer.
  Memory& memoryFor(Registration* registration, const std::byte* data, size_t size) {
    auto* memory = static_cast<Memory*>(registration);
    return memory && memory->holds(data, size) ? *memory : withoutRegistration(registration, size);
  }

  static void noteWait(Duration& firstSeen, Wait wait, std::optional<Wait>& oldest);

  Peer& peer_;
  const std::vector<Rail*> rails_;
  Connection* owner_ = nullptr;
  bool closeSent_ = false;
  bool closeReceived_ = false;
  bool sessionEnded_ = false;

 private:
  [[gnu::noinline]] Memory& withoutRegistration(Registration* registration, size_t size);

  Path& control_;
  const uint32_t id_;
  const bool isSender_;
  const bool isTcp_;
  std::vector<const Link*> links_;
  State state_ = State::Active;
  Memory unregistered_;
  bool isClosedHere_ = false;
  bool reported_ = false;
  Record overrun_;
};

}  // namespace nccl_ucx::proto
