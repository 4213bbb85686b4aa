#pragma once

#include "proto/connection/sender.h"
#include "proto/stream/account.h"
#include "proto/stream/tag_table.h"

namespace nccl_ucx::proto::stream {

// Pairs each send with credits or with a clear-to-send (CTS).
class Sender final : public proto::Sender {
 public:
  Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow, Account& account);
  ~Sender() override { account_.remove(*this); }

  Send* send(const Message& message) override;
  // Those that wait, as far as the credits go.
  void startEagerSends();

  void onRecord(Path& path, const Record& record, Bytes body) override;
  void tick() override;

 private:
  struct Tag {
    uint32_t next = kFirstCount;       // index
    uint32_t requested = kFirstCount;  // the receiver has been asked for a CTS for each index below this
  };

  struct Cts {
    MessageId message;
    uint32_t capacity;
    uint32_t largestPolled;
    std::array<uint64_t, 2> placement;  // the address, or 0 if UCX must not put there; and the landing
    Cts* next;
  };

  void onAbandoned(const Stripe& stripe) override;

  void onCts(const Record& record, Bytes body);
  bool prefersCts(uint32_t size) const;
  void requestCts(const Send& send, Tag& tag, uint32_t ahead);
  void startCleared(Send& send, const Cts& cts);
  bool startEager(Send& send);
  uint32_t pieceSizeOf(const Scheduler::Cut& cut, bool avoidsRunts) const;

  Account& account_;
  TagTable<Tag> tags_;
  Queue<Cts> earlyCts_;  // that came before their sends
  SlotPool<Cts, kMaxSends> ctsPool_;
};

}  // namespace nccl_ucx::proto::stream
