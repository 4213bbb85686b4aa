#pragma once

#include <optional>
#include <vector>

#include "base/connection.h"
#include "ucx/p2p/peer.h"
#include "ucx/p2p/rail.h"

namespace nccl_ucx::ucx::p2p {

// What a sender and a receiver have in common: how they fail, and how they close.
//
// Each end sends one Close, when it is closed here or has heard the other's. A sender's follows its last byte
// and counts its records, so a receiver knows when nothing more will land. A receiver's answer tells the
// sender that all has arrived.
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

  using Awaited = telemetry::Awaited;

  // A request that is not done.
  struct Wait {
    Clock::time_point since;
    uint32_t size;
    Awaited awaited;
  };

  ConnectionEnd(const ConnectionEnd&) = delete;
  ConnectionEnd& operator=(const ConnectionEnd&) = delete;
  virtual ~ConnectionEnd();

  uint32_t id() const { return id_; }
  const Peer& peer() const { return peer_; }
  const std::vector<Rail*>& rails() const { return rails_; }
  // Those of its rails, and then the standby's. Memory is registered on each.
  const std::vector<const Link*>& links() const { return links_; }
  bool failsOver() const { return failsOver_; }
  Path& controlPath() const { return rails_.front()->control(); }
  State state() const { return state_; }
  bool isActive() const { return state_ == State::Active; }
  // Whom NCCL's requests lead back to.
  void setOwner(Connection* owner) { owner_ = owner; }

  // Throws for a record that makes no sense here.
  virtual void onRecord(Path& path, const Record& record, Bytes body) = 0;
  virtual void tick() {}
  virtual void onCredits() {}
  void onSessionEnded();
  // Requests carry no time, which would cost the data path a clock: their age counts from the first look.
  virtual void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) = 0;

  // Fails the requests that are not done, and tells the other end.
  void close() { end(State::ClosedHere); }
  virtual bool hasRequests() const = 0;
  // Whether the network may still read or write one of this end's buffers.
  virtual bool isMemoryInUse() const = 0;
  // Whether the other end could be harmed if this process now exited.
  virtual bool owesDelivery() const = 0;

  // Logs the failure, once, and returns what `test` should.
  [[nodiscard]] Status reportFailure();

 protected:
  ConnectionEnd(IdTable<ConnectionEnd>& ends, Peer& peer, std::vector<Rail*> rails);

  // The first cause sticks.
  void end(State cause);
  // Drops what is queued, and sends the Close if it is time.
  virtual void onEnded() = 0;
  [[gnu::cold, gnu::noinline]] void failOverrun(uint32_t messageSize, uint32_t bufferSize);
  void onOverrun(const Record& record);

  // To the other end.
  void post(Record record, Bytes body = {});
  void sendClose(uint32_t records);
  bool isTcp() const { return isTcp_; }

  // A buffer's memory, or a stand-in if it needs none. Throws if the network could not reach the buffer.
  Memory& memoryFor(Registration* registration, const std::byte* data, size_t size) {
    auto* memory = static_cast<Memory*>(registration);
    return memory && memory->holds(data, size) ? *memory : withoutRegistration(registration, size);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void rejectRecord();
  static void noteWait(Clock::time_point& firstSeen, Wait wait, std::optional<Wait>& oldest);

  Peer& peer_;
  const std::vector<Rail*> rails_;
  const bool direct_;  // the receiver sends a CTS for every buffer, and the sender waits for it
  const bool canPut_;
  Connection* owner_ = nullptr;
  uint32_t remoteId_ = 0;
  bool closeSent_ = false;
  bool closeReceived_ = false;
  bool sessionEnded_ = false;

 private:
  [[gnu::noinline]] Memory& withoutRegistration(Registration* registration, size_t size);

  IdTable<ConnectionEnd>& ends_;
  const uint32_t id_;
  const bool isTcp_;
  const bool failsOver_;
  std::vector<const Link*> links_;
  State state_ = State::Active;
  Memory unregistered_;
  bool reported_ = false;
  uint32_t overrunMessage_ = 0;
  uint32_t overrunBuffer_ = 0;
};

}  // namespace nccl_ucx::ucx::p2p
