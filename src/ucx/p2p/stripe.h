#pragma once

#include "ucx/p2p/memory.h"
#include "ucx/p2p/records.h"

namespace nccl_ucx::ucx::p2p {

class Path;
struct Stripe;

// The sender, as a path sees it.
class StripeOwner {
 public:
  // The path has let go of the stripe. If it is not `Delivered`, it never will be.
  virtual void onStripeReleased(Stripe& stripe) = 0;

  uint32_t receiver = 0;  // the id of the other end
  uint32_t recordsWritten = 0;

 protected:
  ~StripeOwner() = default;
};

// What the stripes of one message share.
struct OutgoingMessage {
  enum class Mode : uint8_t {
    Eager,  // copied through packets, with no CTS
    Copy,   // the same, into a buffer that a CTS has named
    Put,    // written in place
  };

  StripeOwner* sender;
  const std::byte* data;
  Memory* memory;
  MessageId id;
  uint32_t size;
  Mode mode;
  // A kernel polls its buffer, so its completion message may wait to share a packet with the next one's.
  bool completionMayWait;
  const uint64_t* placement;  // of a put: the buffer's address, and a key for each link
};

// The bytes [cursor, end) of a message that one path has yet to write.
struct Stripe {
  enum class State : uint8_t {
    Queued,
    Abandoned,  // its connection has ended, and no more of it will be written
    Written,
    Delivered,
  };

  OutgoingMessage* message;
  Stripe* next;
  Path* path;
  uint32_t size;
  uint32_t cursor;
  uint32_t end;
  uint32_t pieceSize;
  uint32_t placed;  // bytes from the cursor on that have been put, and whose completion message is due
  uint32_t mark;    // the count of the path's tracked packets that covers what has been written
  uint32_t record;  // the same, as a count of the path's records
  uint8_t rail;     // among its connection's
  bool started;
  State state;
  bool wantsAck = false;
};

}  // namespace nccl_ucx::ucx::p2p
