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
  Status test(Request& request, bool& done, int* sizes) final;
  Route route() const final { return routeFor(worker().self().worker); }

  // Lets the peer's `accept` return. Takes the lock.
  void confirm();

  void onRecord(const Record& record, Bytes body) final;
  void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) final;

 protected:
  Sender(Session& session, Flow& flow, uint32_t number);

  // The whole of `send` but the path's own first step, which is inlined into it.
  template <class Start>
  Status post(const Part& part, Request*& request, Start start);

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
  bool track(Send& send, void* request) {
    if (UCS_PTR_IS_ERR(request)) {
      onRefused(send, UCS_PTR_STATUS(request));
    } else if (request) {
      ++send.operations;
      countOperations(+1);
    }
    return !request;
  }
  // The opening of each callback; returns whether the operation succeeded.
  bool untrack(Send& send, void* request, ucs_status_t status);
  void onFailure() override;

  SlotPool<Send, kMaxSends> sends_;

 private:
  Output emit() final;
  void hurry(Send& send);
  void onRefused(Send& send, ucs_status_t status);

  Queue<Send> ready_;
  const Send* newest_ = nullptr;  // until it is reported done
  bool alone_ = true;             // no other send was outstanding when it came
  const bool packsSends_;
  unsigned sendsSincePoll_ = 0;
};

template <class Start>
Status Sender::post(const Part& part, Request*& request, Start start) {
  const auto lock = worker().lockToTransfer();
  if (hasFailed()) return reportFailure();
  Memory& memory = memoryFor(part.memory, part.size);
  if (memory.region && part.size > 0 && !memory.region->holds(part.message + part.offset, part.size)) {
    throw Error(Status::InvalidArgument, "isend was given a buffer that its memory handle does not cover");
  }
  Send* send = sends_.acquire(this, part, memory);
  if (!send) {
    worker().progress();
    return Status::Ok;
  }
  ++memory.transfers;
  send->record().channel = number();
  request = send;
  alone_ = !std::exchange(newest_, send);
  start(*send);
  // On TCP a write costs microseconds, so small sends posted together wait for `test` and share one.
  if (!packsSends_ || part.size > Flow::kMaxPackedSize) worker().pump();
  return Status::Ok;
}

}  // namespace nccl_ucx::ucx
