#pragma once

#include "base/slot_pool.h"
#include "ucx/channel.h"

namespace nccl_ucx::ucx {

struct RemoteKey;

struct Send : Request {
  enum class State : uint8_t {
    New,
    Waiting,    // for the receiver to name a buffer
    Matched,    // it has
    Streaming,  // some of the bytes are written
    InUcx,      // a put or a rendezvous is under way
    Unnoticed,  // the bytes are in place, and the receiver has yet to be told
    Overrun,    // the buffer is too small, and the receiver has yet to be told
    Written,
  };

  Send(Connection* sender, const Part& part, Memory& memory)
      : Request{sender}, data(part.message + part.offset), memory(&memory) {
    heading.record = {.tag = part.tag, .total = part.total, .offset = part.offset, .size = part.size};
  }

  Record& record() { return heading.record; }
  bool isDone() const { return departed && operations == 0; }

  const std::byte* data;
  Memory* memory;
  Heading heading;  // UCX reads it for as long as a rendezvous is under way
  uint32_t written = 0;
  State state = State::New;
  bool departed = false;
  uint8_t operations = 0;
  Clock::time_point firstSeen{};
  uint64_t remoteAddress;
  RemoteKey* remoteKey;
  Departure departure;
  Send* next;
};

// The sending end of a channel. A path decides how each send finds its buffer.
class Sender : public Channel {
 public:
  Status send(const Part& part, Request*& request) final;
  Status test(Request& request, bool& done, int* sizes) final;
  Route route() const final { return routeFor(worker().self().worker); }

  // Lets the peer's `accept` return. Takes the lock.
  void confirm();

  void onRecord(const Record& record, Bytes body) final;
  void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) final;

 protected:
  Sender(Session& session, Flow& flow, uint32_t number);

  virtual void start(Send& send) = 0;
  // False for a record that makes no sense here.
  virtual bool onReply(const Record& record, Bytes body) = 0;
  // Moves the oldest ready send along; Done takes it off the queue.
  virtual Output advance(Send& send) = 0;

  void makeReady(Send& send) {
    ready_.push(send);
    flow_.schedule(*this);
  }
  // Writes the next piece. The first goes under the send's own record.
  Output stream(Send& send);
  void depart(Send& send);
  // Takes what a UCX call returned; returns whether the operation is over already.
  bool track(Send& send, void* request);
  // The opening of each callback; returns whether the operation succeeded.
  bool untrack(Send& send, void* request, ucs_status_t status);
  void onFailure() override;

  SlotPool<Send, kMaxSends> sends_;

 private:
  Output emit() final;
  void hurry(Send& send);

  Queue<Send> ready_;
  const Send* newest_ = nullptr;  // until it is reported done
  const bool packsSends_;
  unsigned sendsSincePoll_ = 0;
};

}  // namespace nccl_ucx::ucx
