#include "ucx/receiver.h"

#include <algorithm>

#include "ucx/delivery.h"
#include "ucx/loopback.h"

namespace nccl_ucx::ucx {

bool Receiver::pollTaken() {
  const Worker::Lock lock = worker().lock();
  if (!taken_) worker().progressAside();
  if (taken_) return true;
  session_.requireAlive();
  if (hasFailed()) throw Error(Status::Remote, "lost " + session_.description() + ": it gave up connecting");
  return false;
}

void Receiver::prepare(Memory& memory) {
  // A staged copy is CUDA's own, and visible to kernels once it is done.
  if (!memory.region || !memory.region->onGpu() || worker().self().staged) return;
  memory.loopbackKey = worker().loopback().keyFor(*memory.region);
}

void Receiver::addBuffer(Receive& receive, const Target& target, Memory& memory) {
  Buffer& buffer = receive.all[receive.count];
  buffer.receive = &receive;
  buffer.data = target.data;
  buffer.memory = &memory;
  buffer.capacity = target.capacity;
  buffer.tag = target.tag;
  buffer.slot = receives_.indexOf(receive) * kMaxGroupSize + receive.count;
  buffer.state = receive.isFlush ? Buffer::State::Filling : Buffer::State::Posted;
  ++memory.transfers;
  ++receive.count;
  ++receive.unfilled;
}

Status Receiver::receive(std::span<const Target> targets, Request*& request) {
  const auto lock = worker().lockToTransfer();
  for (const Target& target : targets) memoryFor(target.memory, target.capacity);
  if (receiveCount_ == kMaxReceives || receives_.full()) {
    worker().progress();
    return Status::Ok;  // even after a failure, since messages that came before it may be waiting
  }
  Receive& receive = *receives_.acquire(this);
  ++receiveCount_;
  for (const Target& target : targets) addBuffer(receive, target, memoryFor(target.memory, target.capacity));
  for (Buffer& buffer : receive.buffers()) post(buffer);
  // Only this channel's own words are urgent; sends that wait for company can wait for `test`.
  if (scheduled) worker().pump();
  request = &receive;
  return Status::Ok;
}

// One read would do for a single GPU, but a group's buffers may lie on several.
Status Receiver::flush(std::span<const Target> targets, Request*& request) {
  const auto lock = worker().lockToTransfer();
  Receive* flush = nullptr;
  for (const Target& target : targets) {
    auto* memory = static_cast<Memory*>(target.memory);
    if (target.capacity == 0 || !memory || !memory->loopbackKey) continue;
    if (!flush) flush = receives_.acquire(this);
    if (!flush) throw Error(Status::InvalidUsage, "more than 32 flushes are in flight on one comm");
    flush->isFlush = true;
    addBuffer(*flush, target, *memory);
    Buffer& buffer = flush->buffers().back();
    void* read = worker().loopback().read(target.data, memory->loopbackKey.get(), onFlushRead, &buffer);
    if (UCS_PTR_IS_ERR(read)) {
      session_.onUcxError(UCS_PTR_STATUS(read));
      buffer.state = Buffer::State::Posted;
    } else if (read) {
      countOperations(+1);
    } else {
      markFilled(buffer);
    }
  }
  request = flush;
  return Status::Ok;
}

void Receiver::onFlushRead(void* request, ucs_status_t status, void* argument) noexcept {
  ucp_request_free(request);
  Buffer& buffer = *static_cast<Buffer*>(argument);
  auto& self = *static_cast<Receiver*>(buffer.receive->owner);
  self.countOperations(-1);
  if (status == UCS_OK) return self.markFilled(buffer);
  buffer.state = Buffer::State::Posted;
  self.session_.onUcxError(status);
}

Status Receiver::test(Request& request, bool& done, int* sizes) {
  const auto lock = worker().lockToTransfer();
  Receive& receive = static_cast<Receive&>(request);
  if (receive.unfilled > 0) {
    worker().pump();
    worker().await(request);
  }
  worker().markActive();
  done = receive.unfilled == 0;
  if (!done) {
    // A flush needs no peer, and usually outlives one that closes as soon as it has sent.
    const bool mayComplete = receive.isFlush && operations() > 0;
    return hasFailed() && !mayComplete ? reportFailure() : Status::Ok;
  }
  for (const Buffer& buffer : receive.buffers()) {
    --buffer.memory->transfers;
    if (receive.isFlush) continue;
    if (sizes) *sizes++ = static_cast<int>(buffer.total);
    session_.received.count(buffer.size, buffer.total);
  }
  if (!receive.isFlush) --receiveCount_;
  receives_.release(receive);
  return Status::Ok;
}

void Receiver::name(Buffer& buffer) {
  if (hasFailed()) return;
  buffer.state = Buffer::State::Named;
  unannounced_.push(buffer);
  flow_.schedule(*this);
}

Channel::Output Receiver::emit() {
  for (; !unannounced_.empty(); unannounced_.pop()) {
    if (!announce(unannounced_.front())) return Output::Blocked;
  }
  return Output::Done;
}

void Receiver::onRecord(const Record& record, Bytes body) {
  bool sound = true;
  switch (record.kind) {
    case RecordKind::Open:
      open_ = true;
      break;
    case RecordKind::Taken:
      taken_ = true;
      break;
    case RecordKind::SenderClosed:
      fail(Failure::PeerClosed);
      releaseResources(true);
      break;
    case RecordKind::More:
      sound = onMore(body);
      break;
    case RecordKind::Fill:
    case RecordKind::Placed:
      sound = onNamedBuffer(record, body);
      break;
    default:
      sound = onTagged(record, body);
  }
  if (!sound) session_.onProtocolError();
}

bool Receiver::onRendezvous(const Record&, void*) {
  session_.onProtocolError();
  return false;
}

bool Receiver::onNamedBuffer(const Record& record, Bytes body) {
  Receive* receive = receives_.find(record.slot / kMaxGroupSize);
  if (!receive || record.slot % kMaxGroupSize >= receive->count) return false;
  Buffer& buffer = receive->all[record.slot % kMaxGroupSize];
  if (buffer.state != Buffer::State::Named) return false;
  if (!meet(buffer, record)) return true;
  if (record.kind == RecordKind::Fill) return startFilling(buffer, record, body);
  markFilled(buffer);
  return true;
}

bool Receiver::meet(Buffer& buffer, const Record& record) {
  buffer.total = record.total;
  buffer.size = record.size;
  if (record.total <= buffer.capacity) return true;
  failOverrun(record.total, buffer.capacity);
  flow_.note(
      {.kind = RecordKind::Overrun, .channel = number(), .total = record.total, .size = buffer.capacity});
  oweDelivery();
  return false;
}

bool Receiver::startFilling(Buffer& buffer, const Record& record, Bytes body, uint32_t stored) {
  const Region* region = buffer.memory->region.get();
  if (filling_ || (record.size > 0 && region && region->onGpu())) return false;
  buffer.state = Buffer::State::Filling;
  filling_ = &buffer;
  unfilledBytes_ = {buffer.data + record.offset + stored, record.size - stored};
  return Receiver::onMore(body);
}

bool Receiver::onMore(Bytes body) {
  if (!filling_ || body.size() > unfilledBytes_.size()) return false;
  if (filling_->total > kLargestPolled) {
    deliverPastCache(body, unfilledBytes_.data());
  } else {
    deliver(body, unfilledBytes_.data());
  }
  unfilledBytes_ = unfilledBytes_.subspan(body.size());
  if (unfilledBytes_.empty()) markFilled(*std::exchange(filling_, nullptr));
  return true;
}

void Receiver::markFilled(Buffer& buffer) {
  buffer.state = Buffer::State::Filled;
  --buffer.receive->unfilled;
}

void Receiver::onFailure() {
  unannounced_.clear();
  filling_ = nullptr;
}

void Receiver::findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) {
  receives_.forEach([&](Receive& receive) {
    for (const Buffer& buffer : receive.buffers()) {
      if (buffer.state == Buffer::State::Filled || receive.isFlush) continue;
      const char* cause = buffer.state == Buffer::State::Filling ? "the sender has sent only part of it"
                                                                 : "the sender has not sent it";
      noteWait(receive.firstSeen, now, {now, "receive", buffer.capacity, cause}, oldest);
    }
  });
}

}  // namespace nccl_ucx::ucx
