#pragma once

#include "proto/connection/receiver.h"
#include "proto/stream/account.h"
#include "proto/stream/tag_table.h"

namespace nccl_ucx::proto::stream {

// Fills buffers with eager messages, and sends a clear-to-send (CTS) for each that the sender asks about.
class Receiver final : public proto::Receiver {
 public:
  Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id, Account& account);
  ~Receiver() override;

  Receive* receive(std::span<const Target> targets) override;
  void onRecord(Path& path, const Record& record, Bytes body) override;

 private:
  struct Tag {
    uint32_t next = kFirstCount;       // index
    uint32_t requested = kFirstCount;  // the sender wants a CTS for each index below this
    uint16_t ctsDue = 0;               // how many unfilled buffers are in each of these two states
    uint16_t ctsSent = 0;
  };

  // A buffer that is not filled.
  struct Posted {
    enum class Cts : uint8_t { Unasked, Due, Sent };

    Buffer* buffer;
    Tag* tag;
    MessageId id;
    Polling polling;
    Cts cts;
    Posted* next;
  };

  void onEnded() override;

  void post(Posted& posted);
  void takeUnexpected(Posted& posted);
  void onData(Path& path, const Record& record, Bytes body);
  void write(Path& path, const Posted& posted, const Record& record, Bytes body);
  void onFilled(Posted& posted);
  void onRts(const MessageId& upTo);
  void sendDueCts(Tag& tag);
  void sendCts(Posted& posted);
  bool mayBePolled(const Posted& posted) const;
  void dropUnexpected();

  Account& account_;
  Landings& landings_;
  const bool canPut_;
  TagTable<Tag> tags_;
  Queue<Posted> unfilled_;
  Queue<Unexpected> unexpected_;
  std::array<Posted, kMaxSends> posted_;  // by the buffer's number, as are the landings
  Landings::Set landingSet_;
  const uint32_t landingSetId_ = landings_.add(landingSet_);
};

}  // namespace nccl_ucx::proto::stream
