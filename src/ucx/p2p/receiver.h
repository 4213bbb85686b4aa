#pragma once

#include "base/slot_pool.h"
#include "ucx/p2p/connection_end.h"
#include "ucx/p2p/tag_table.h"

namespace nccl_ucx::ucx::p2p {

struct Receive;

// What a receiver keeps for one tag.
struct ReceiveTag {
  uint32_t next = kFirstCount;       // index
  uint32_t requested = kFirstCount;  // the sender wants a CTS for each index below this
  uint16_t ctsDue = 0;               // how many unfilled buffers are in each of these two states
  uint16_t ctsSent = 0;
};

// One buffer of a receive.
struct Buffer {
  enum class State : uint8_t { Posted, CtsDue, CtsSent, Filled };
  static constexpr uint32_t kNoSizeYet = UINT32_MAX;

  Receive* receive;
  std::byte* data;
  Memory* memory;
  ReceiveTag* tag;
  MessageId id;
  uint32_t capacity;
  uint32_t size;  // of its message
  uint32_t arrived;
  Polling polling;
  State state;
  Buffer* next;
};

struct Receive : Request {
  explicit Receive(Connection* comm) : Request{comm} {}

  std::span<Buffer> buffers() { return std::span(all).first(count); }
  bool isDone() const { return unfilled == 0; }

  uint8_t count = 0;
  uint8_t unfilled = 0;
  bool hasUrgentCts = false;
  Clock::time_point firstSeen{};
  std::array<Buffer, kMaxGroupSize> all;
};

// The receiving end of a connection. It sends CTSs, and counts the bytes of each message as they arrive.
class Receiver final : public ConnectionEnd {
 public:
  Receiver(IdTable<ConnectionEnd>& ends, Peer& peer, std::vector<Rail*> rails)
      : ConnectionEnd(ends, peer, std::move(rails)) {}
  ~Receiver() override;

  // Whether the sender's `connect` has returned. NCCL may race several handles, and drop the losers.
  bool isOpen() const { return remoteId_ != 0; }

  // Null if too many are in flight. Also after a failure, since messages that came before it may be waiting.
  Receive* receive(std::span<const Target> targets);
  // Whether what a new receive has posted should be written at once, or wait for `test` and share a packet.
  bool isUrgent(const Receive& receive) const {
    return controlPath().scheduled && (receive.hasUrgentCts || !direct_ || isTcp());
  }
  // For a receive that is done.
  void release(Receive& receive, int* sizes);

  void onRecord(Path& path, const Record& record, Bytes body) override;
  void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) override;
  bool hasRequests() const override { return !receives_.empty(); }
  bool isMemoryInUse() const override { return exposed_ > 0 && !isDrained(); }
  bool owesDelivery() const override;

 private:
  void onEnded() override;

  void post(Buffer& buffer);
  void takeUnexpected(Buffer& buffer);
  void onData(const Record& record, Bytes body);
  void onRts(const MessageId& upTo);
  bool admit(Buffer& buffer, const Record& record);
  void count(Buffer& buffer, uint32_t bytes);
  void sendDueCts(ReceiveTag& tag);
  void sendCts(Buffer& buffer);
  bool isExposed(const Buffer& buffer) const;
  void releaseCredits(const Record& eager);
  void dropUnexpected();
  // Whether nothing more can come from the sender.
  bool isDrained() const { return sessionEnded_ || (closeReceived_ && recordsSeen_ == recordsInAll_); }

  TagTable<ReceiveTag> tags_;
  Queue<Buffer> unfilled_;
  Queue<Unexpected> unexpected_;
  unsigned exposed_ = 0;  // unfilled buffers whose address the sender has
  uint32_t recordsSeen_ = 0;
  uint32_t recordsInAll_ = 0;
  bool hasReceived_ = false;
  SlotPool<Receive, kMaxReceives> receives_;
};

}  // namespace nccl_ucx::ucx::p2p
