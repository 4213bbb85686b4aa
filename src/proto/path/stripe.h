#pragma once

#include <deque>

#include "base/queue.h"
#include "proto/path/memory.h"
#include "proto/path/records.h"

namespace nccl_ucx::proto {

class Path;
struct Stripe;

// The sender, as a path sees it.
class StripeOwner {
 public:
  // The path has let go of the stripe.
  virtual void onStripeReleased(Stripe& stripe) = 0;

  uint32_t receiver = 0;  // the id of the other end
  uint32_t recordsWritten = 0;

 protected:
  ~StripeOwner() = default;
};

// What the stripes of one message share.
struct OutgoingMessage {
  StripeOwner* sender;
  const std::byte* data;
  Memory* memory;
  // Of the receiver's buffer: its address, and then a key for each link, or in a stream its landing.
  uint64_t* placement;
  MessageId id;
  uint32_t size;
  uint32_t wireBytes;
};

// The bytes [cursor, end) of a message that one path has yet to take.
struct Stripe {
  enum class State : uint8_t {
    Queued,
    Taken,      // all of it; once it is released, it has been delivered
    Abandoned,  // its connection has ended, and the rest was never taken
    Lost,       // its path has closed
  };

  OutgoingMessage* message;
  Stripe* next;
  Path* path;
  uint64_t record;  // the path's count at the last of its records
  uint32_t size;
  uint32_t cursor;
  uint32_t end;
  uint32_t pieceSize;
  uint32_t wireBytes;
  uint8_t turns;    // parts of it that are in flight
  uint8_t rail;     // among its connection's
  RecordKind kind;  // of its records; a Put that is to be coded becomes a Placed
  State state;
  bool wantsAck;
};

// For the messages of one worker that have more than one stripe.
class StripePool {
 public:
  StripePool() { reserve(kMaxSends); }

  void reserve(size_t count) {
    while (spare_ < count) giveBack(all_.emplace_back());
  }
  Stripe& take() {
    --spare_;
    return free_.pop();
  }
  void giveBack(Stripe& stripe) {
    ++spare_;
    free_.pushFront(stripe);
  }

 private:
  std::deque<Stripe> all_;
  Queue<Stripe> free_;
  size_t spare_ = 0;
};

}  // namespace nccl_ucx::proto
