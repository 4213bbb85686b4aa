// What NCCL does on one connection, with a check of every byte.
#pragma once

#include "proto/session/closing.h"
#include "proto/session/handshake.h"
#include "simulation/network.h"

namespace nccl_ucx::test::sim {

// A buffer that knows whether the protocol may touch it.
struct Slot {
  std::vector<std::byte> bytes;
  uint32_t size;  // of its message
  int tag;
  Polling polling;
  uint32_t seed;
  bool lent = false;
};

// The sends are made in another order than the receives, but for each tag.
class Stream {
 public:
  enum class Outcome { Running, Done, Failed, Closed };

  struct End {
    proto::Session* session = nullptr;
    std::deque<Slot> slots;
    size_t posted = 0;
    size_t done = 0;
    Outcome outcome = Outcome::Running;
    std::optional<proto::Closing> closing;
  };

  // With `largest` 0, it chooses the sizes of its messages.
  Stream(Dice& dice, size_t messages, size_t largest);

  End& end(bool sends) { return sends ? sending : receiving; }
  proto::ConnectionEnd* connection(bool sends) const;

  // Each makes one call, and returns whether another is worth making at once.
  bool driveSender();
  bool driveReceiver();
  // As NCCL after a close, which frees the buffers.
  void release(bool sends);

  // Whether a put would land in one of its messages. Throws if it must not.
  bool takesPut(const std::byte* target, size_t size, uint32_t largestPolled) const;
  // Throws if a buffer has been written since it was given back.
  void checkUntouched() const;
  // Throws unless every receive whose messages were called sent is done.
  void expectSentToHaveArrived() const;

  int from = 0;
  size_t worker = 0;
  bool isHeldBack = false;  // its sender is not used yet
  End sending;
  End receiving;
  std::optional<proto::Call> call;
  proto::Answer answer;
  proto::Memory memory;
  std::unique_ptr<proto::Sender> sender;
  std::unique_ptr<proto::Receiver> receiver;

 private:
  size_t depth_;
  std::vector<size_t> groupSizes_;
  size_t groupsPosted_ = 0;
  std::deque<proto::Send*> sends_;
  std::deque<proto::Receive*> receives_;
};

}  // namespace nccl_ucx::test::sim
