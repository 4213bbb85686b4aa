#include "ucx/p2p/receiver.h"

namespace nccl_ucx::ucx::p2p {

Receiver::~Receiver() {
  dropUnexpected();
  receives_.forEach([&](Receive&) { --peer_.openReceives; });
}

// Flattened, like `onRecord`, to save the calls between its steps.
[[gnu::flatten]] Receive* Receiver::receive(std::span<const Target> targets) {
  if (receives_.full()) return nullptr;
  // Whatever can be refused is refused before anything has changed.
  std::array<Memory*, kMaxGroupSize> memories;
  for (size_t i = 0; i < targets.size(); ++i) {
    memories[i] = &memoryFor(targets[i].memory, targets[i].data, targets[i].capacity);
  }
  Receive& receive = *receives_.acquire(owner_);
  ++peer_.openReceives;
  receive.unfilled = receive.count = static_cast<uint8_t>(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const Target& target = targets[i];
    ReceiveTag& tag = tags_[target.tag];
    ++memories[i]->transfers;
    receive.all[i] = {
        &receive,        target.data,        memories[i], &tag,           {target.tag, tag.next++},
        target.capacity, Buffer::kNoSizeYet, 0,           target.polling, Buffer::State::Posted,
        nullptr};
  }
  for (Buffer& buffer : receive.buffers()) post(buffer);
  return &receive;
}

void Receiver::post(Buffer& buffer) {
  if (!unexpected_.empty()) takeUnexpected(buffer);
  if (buffer.state == Buffer::State::Filled || !isActive()) return;
  unfilled_.push(buffer);
  peer_.receiveWait.hold();
  ReceiveTag& tag = *buffer.tag;
  if (!direct_ && !isBefore(buffer.id.index, tag.requested)) {
    tag.requested = buffer.id.index;  // or it would seem to lie ahead once the index has wrapped
  } else if (!isTcp()) {
    sendCts(buffer);
  } else if (buffer.size == Buffer::kNoSizeYet) {
    buffer.state = Buffer::State::CtsDue;
    ++tag.ctsDue;
    sendDueCts(tag);
  }
}

void Receiver::takeUnexpected(Buffer& buffer) {
  const auto isForIt = [&](const Unexpected& stored) { return stored.record.message == buffer.id; };
  while (buffer.state != Buffer::State::Filled) {
    Unexpected* stored = unexpected_.extract(isForIt);
    if (!stored) return;
    const Record record = stored->record;
    const bool fits = admit(buffer, record);
    if (fits) {
      peer_.unexpected.forEachBlock(*stored, [&](Bytes bytes, uint32_t offset) {
        buffer.memory->write(bytes, buffer.data + record.offset + offset);
      });
    }
    peer_.unexpected.release(*stored);
    releaseCredits(record);
    if (!fits) return;
    count(buffer, record.body);
  }
}

void Receiver::release(Receive& receive, int* sizes) {
  for (const Buffer& buffer : receive.buffers()) {
    --buffer.memory->transfers;
    if (sizes) *sizes++ = static_cast<int>(buffer.size);
    peer_.received.count(buffer.size);
  }
  --peer_.openReceives;
  receives_.release(receive);
}

[[gnu::flatten]] void Receiver::onRecord(Path& path, const Record& record, Bytes body) {
  switch (record.kind) {
    case RecordKind::Data:
    case RecordKind::Eager:
      onData(record, body);
      path.meter().onData(record);
      if (failsOver()) path.acknowledgeEarly(record, controlPath(), !unfilled_.empty());
      break;
    case RecordKind::Open:
      remoteId_ = record.value;
      if (!isActive()) onEnded();
      return;
    case RecordKind::Rts:
      return onRts(record.message);
    case RecordKind::Overrun:
      return onOverrun(record);
    case RecordKind::Close:
      closeReceived_ = true;
      recordsInAll_ = record.value;
      break;
    default:
      rejectRecord();
  }
  if (isDrained()) end(State::PeerClosed);
}

void Receiver::onData(const Record& record, Bytes body) {
  ++recordsSeen_;
  hasReceived_ = true;
  const bool eager = record.kind == RecordKind::Eager;
  Buffer* buffer = unfilled_.find([&](const Buffer& each) { return each.id == record.message; });
  if (!buffer && isActive()) {
    if (!eager || isBefore(record.message.index, tags_[record.message.tag].next)) rejectRecord();
    Unexpected* stored = peer_.unexpected.store(record, body);
    if (!stored) rejectRecord();
    return unexpected_.push(*stored);
  }
  if (eager) releaseCredits(record);
  if (!buffer || !admit(*buffer, record)) return;
  if (!body.empty()) buffer->memory->write(body, buffer->data + record.offset + record.value);
  count(*buffer, record.value + record.body);
}

// If the message does not fit, fails both ends and returns false.
bool Receiver::admit(Buffer& buffer, const Record& record) {
  if (record.size > buffer.capacity) {
    failOverrun(record.size, buffer.capacity);
    return false;
  }
  if (buffer.size == Buffer::kNoSizeYet) buffer.size = record.size;
  if (record.size != buffer.size || record.value + record.body > buffer.size - buffer.arrived ||
      (record.body > 0 && buffer.memory->onlyNicReaches)) {
    rejectRecord();
  }
  return true;
}

void Receiver::count(Buffer& buffer, uint32_t bytes) {
  buffer.arrived += bytes;
  if (buffer.arrived < buffer.size) return;
  // One that the unexpected queue has filled was never listed.
  if (unfilled_.remove(buffer)) peer_.receiveWait.release();
  --buffer.receive->unfilled;
  ReceiveTag& tag = *buffer.tag;
  const Buffer::State was = std::exchange(buffer.state, Buffer::State::Filled);
  if (was == Buffer::State::CtsDue) --tag.ctsDue;
  if (was != Buffer::State::CtsSent) return;
  --tag.ctsSent;
  exposed_ -= isExposed(buffer);
  sendDueCts(tag);
}

void Receiver::onRts(const MessageId& upTo) {
  if (!isActive()) return;
  ReceiveTag& tag = tags_[upTo.tag];
  if (isBefore(tag.requested, upTo.index)) tag.requested = upTo.index;
  unfilled_.forEach([&](Buffer& buffer) {
    if (buffer.tag != &tag || buffer.state != Buffer::State::Posted || !isBefore(buffer.id.index, upTo.index))
      return;
    buffer.state = Buffer::State::CtsDue;
    ++tag.ctsDue;
  });
  sendDueCts(tag);
}

// On TCP a CTS costs each side a system call, so they wait until they are as many as those that the sender
// still has, and share a packet. The sender uses one tag's in order, so it never waits for one held back.
void Receiver::sendDueCts(ReceiveTag& tag) {
  if (tag.ctsDue == 0 || (isTcp() && tag.ctsDue < tag.ctsSent)) return;
  tag.ctsDue = 0;
  unfilled_.forEach([&](Buffer& buffer) {
    if (buffer.tag == &tag && buffer.state == Buffer::State::CtsDue) sendCts(buffer);
  });
}

// Whether its CTS lets the sender write into it.
bool Receiver::isExposed(const Buffer& buffer) const {
  return canPut_ && buffer.capacity > 0 && !buffer.memory->staging &&
         !(isTcp() && buffer.polling == Polling::Yes);
}

void Receiver::sendCts(Buffer& buffer) {
  buffer.state = Buffer::State::CtsSent;
  // A burst of receives writes at its 1st, 2nd, 4th and 8th, so the sender has more CTSs than are held back.
  const unsigned sent = ++buffer.tag->ctsSent;
  buffer.receive->hasUrgentCts |= (sent & (sent - 1)) == 0;
  // A NIC writes in order. A socket read may show a kernel an LL128 flag before its data.
  const bool mayBePolled =
      isTcp() && (buffer.polling == Polling::Unknown || !peer_.settings.marksPolledBuffers);
  const Record cts{.kind = RecordKind::Cts,
                   .needsPut = buffer.memory->onlyNicReaches && buffer.capacity > 0,
                   .isPolled = buffer.polling == Polling::Yes,
                   .message = buffer.id,
                   .size = buffer.capacity,
                   .value = mayBePolled ? peer_.settings.largestPolled() : 0};
  if (!isExposed(buffer)) return ConnectionEnd::post(cts);
  ++exposed_;
  std::array<uint64_t, 1 + kMaxRails> placement;
  placement[0] = reinterpret_cast<uintptr_t>(buffer.data);
  for (size_t link = 0; link < links().size(); ++link) placement[1 + link] = buffer.memory->keys[link].remote;
  ConnectionEnd::post(cts, std::as_bytes(std::span(placement).first(1 + links().size())));
}

void Receiver::releaseCredits(const Record& eager) {
  peer_.window.release(creditsFor(eager.body));
  if (!peer_.window.isUpdateDue()) return;
  peer_.window.growModestly();
  controlPath().post({.kind = RecordKind::Credit});
  peer_.window.markAnnounced();
}

void Receiver::dropUnexpected() {
  while (!unexpected_.empty()) {
    Unexpected& stored = unexpected_.pop();
    releaseCredits(stored.record);
    peer_.unexpected.release(stored);
  }
}

// What a lost or closed sender has sent can still be received.
void Receiver::onEnded() {
  unfilled_.forEach([&](Buffer&) { peer_.receiveWait.release(); });
  unfilled_.clear();
  if (state() == State::ClosedHere || state() == State::Overrun) dropUnexpected();
  sendClose(0);
}

// An RDMA sender learns that its last message has arrived from our NIC, which must still be there to answer.
// Under failover any sender may have to ask again.
bool Receiver::owesDelivery() const {
  return (!isTcp() || failsOver()) && hasReceived_ && !closeReceived_ && !sessionEnded_;
}

void Receiver::findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) {
  unfilled_.forEach([&](Buffer& buffer) {
    const Awaited awaited = buffer.arrived > 0 ? Awaited::RestOfMessage : Awaited::PeerSend;
    noteWait(buffer.receive->firstSeen, {now, buffer.capacity, awaited}, oldest);
  });
}

}  // namespace nccl_ucx::ucx::p2p
