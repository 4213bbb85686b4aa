#include "proto/stream/receiver.h"

#include "proto/path/ordered_copy.h"

namespace nccl_ucx::proto::stream {

Receiver::Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id, Account& account)
    : proto::Receiver(peer, std::move(rails), id),
      account_(account),
      landings_(peer.paths.worker.landings),
      canPut_(std::ranges::all_of(
          rails_, [](Rail* rail) { return rail->local().canPut && rail->remote().canPut; })) {}

Receiver::~Receiver() {
  landings_.remove(landingSetId_);
}

Receive* Receiver::receive(std::span<const Target> targets) {
  Receive* const receive = add(targets);
  for (size_t i = 0; receive && i < targets.size(); ++i) {
    Buffer& buffer = receive->all[i];
    Tag& tag = tags_[targets[i].tag];
    post(posted_[buffer.number] = {
             &buffer, &tag, {targets[i].tag, tag.next++}, targets[i].polling, Posted::Cts::Unasked, nullptr});
  }
  return receive;
}

void Receiver::post(Posted& posted) {
  Tag& tag = *posted.tag;
  const bool isAsked = isBefore(posted.id.index, tag.requested);
  if (!isAsked) tag.requested = posted.id.index;  // or it would seem to lie ahead once the index has wrapped
  if (!unexpected_.empty()) takeUnexpected(posted);
  if (posted.buffer->isFilled() || !isActive()) return;
  unfilled_.push(posted);
  if (!isAsked || posted.buffer->size != Buffer::kNoSizeYet) return;
  posted.cts = Posted::Cts::Due;
  ++tag.ctsDue;
  sendDueCts(tag);
}

void Receiver::takeUnexpected(Posted& posted) {
  const auto isForIt = [&](const Unexpected& stored) { return stored.record.message == posted.id; };
  UnexpectedPool& pool = account_.unexpected();
  while (Unexpected* stored = posted.buffer->isFilled() ? nullptr : unexpected_.extract(isForIt)) {
    const Record record = stored->record;
    const bool fits = admit(*posted.buffer, record);
    if (fits) {
      pool.forEachBlock(*stored, [&](Bytes bytes, uint32_t offset) {
        copyInOrder(bytes, posted.buffer->data + record.offset + offset);
      });
    }
    pool.release(*stored);
    account_.release(record);
    if (!fits) return;
    fill(*posted.buffer, record);
  }
}

[[gnu::flatten]] void Receiver::onRecord(Path& path, const Record& record, Bytes body) {
  if (record.kind == RecordKind::Rts) return onRts(record.message);
  if (!record.bringsBytes()) return proto::Receiver::onRecord(path, record, body);
  // The Open takes another path, and a send does not wait for it.
  if (!isOpen()) markOpen();
  onData(path, record, body);
  countRecord(path, record);
}

void Receiver::onData(Path& path, const Record& record, Bytes body) {
  const bool eager = record.kind == RecordKind::Eager;
  Posted* posted = unfilled_.find([&](const Posted& each) { return each.id == record.message; });
  if (!posted && isActive()) {
    if (!eager || isBefore(record.message.index, tags_[record.message.tag].next)) rejectRecord();
    // It is decoded now, so that damage fails the session here, and never a later irecv.
    Unexpected* stored = account_.unexpected().store(record, peer_.paths.worker.coder.read(record, body));
    if (!stored) rejectRecord();
    return unexpected_.push(*stored);
  }
  if (eager) account_.release(record);
  if (!posted || !admit(*posted->buffer, record)) return;
  write(path, *posted, record, body);
  if (fill(*posted->buffer, record)) onFilled(*posted);
}

void Receiver::write(Path& path, const Posted& posted, const Record& record, Bytes body) {
  Buffer& buffer = *posted.buffer;
  if (record.kind == RecordKind::Put) {
    if (!buffer.isExposed) rejectRecord();
    copyInOrder(body, buffer.data + record.offset + record.value);
  } else if (record.kind == RecordKind::Placed) {
    const std::optional<uint32_t> wireBytes =
        posted.cts == Posted::Cts::Sent ? landings_.confirm(landingSet_.all[buffer.number], record.value)
                                        : std::nullopt;
    if (!wireBytes) rejectRecord();
    buffer.wireBytes += *wireBytes;
    path.rail().meter().totals.receivedWireBytes += *wireBytes;
  } else if (!peer_.paths.worker.coder.write(record, body, buffer.data + record.offset, true)) {
    rejectCode();
  }
}

void Receiver::onFilled(Posted& posted) {
  unfilled_.remove(posted);
  Tag& tag = *posted.tag;
  if (posted.cts == Posted::Cts::Due) --tag.ctsDue;
  if (posted.cts != Posted::Cts::Sent) return;
  landings_.close(landingSet_.all[posted.buffer->number]);
  --tag.ctsSent;
  sendDueCts(tag);
}

void Receiver::onRts(const MessageId& upTo) {
  if (!isActive()) return;
  Tag& tag = tags_[upTo.tag];
  if (isBefore(tag.requested, upTo.index)) tag.requested = upTo.index;
  unfilled_.forEach([&](Posted& posted) {
    if (posted.tag != &tag || posted.cts != Posted::Cts::Unasked || !isBefore(posted.id.index, upTo.index))
      return;
    posted.cts = Posted::Cts::Due;
    ++tag.ctsDue;
  });
  sendDueCts(tag);
}

// A CTS costs each side a system call, so they wait until they are as many as those that the sender still
// has, and share a packet. The sender uses one tag's in order, so it never waits for one held back.
void Receiver::sendDueCts(Tag& tag) {
  if (tag.ctsDue == 0 || tag.ctsDue < tag.ctsSent) return;
  tag.ctsDue = 0;
  unfilled_.forEach([&](Posted& posted) {
    if (posted.tag == &tag && posted.cts == Posted::Cts::Due) sendCts(posted);
  });
}

bool Receiver::mayBePolled(const Posted& posted) const {
  return posted.polling != Polling::No || !peer_.settings().marksPolledBuffers;
}

// A socket read may show a kernel an LL128 flag before its data, so UCX never puts into a polled buffer.
void Receiver::sendCts(Posted& posted) {
  Buffer& buffer = *posted.buffer;
  posted.cts = Posted::Cts::Sent;
  ++posted.tag->ctsSent;
  if (canPut_ && posted.polling != Polling::Yes) expose(buffer);
  landings_.open(landingSet_, buffer.number,
                 {buffer.data, posted.id, buffer.capacity, 0, 0, 0, mayBePolled(posted)});
  const std::array<uint64_t, 2> placement{buffer.isExposed ? reinterpret_cast<uintptr_t>(buffer.data) : 0,
                                          uint64_t{landingSetId_} << 32 | buffer.number};
  ConnectionEnd::post({.kind = RecordKind::Cts,
                       .message = posted.id,
                       .size = buffer.capacity,
                       .value = mayBePolled(posted) ? peer_.settings().largestPolled() : 0},
                      bytesOf(placement));
}

void Receiver::dropUnexpected() {
  while (!unexpected_.empty()) {
    Unexpected& stored = unexpected_.pop();
    account_.release(stored.record);
    account_.unexpected().release(stored);
  }
}

// What a lost or closed sender has sent can still be received, until this end is closed too.
void Receiver::onEnded() {
  unfilled_.forEach([&](Posted& posted) {
    if (posted.cts == Posted::Cts::Sent) landings_.close(landingSet_.all[posted.buffer->number]);
  });
  unfilled_.clear();
  if (isClosedHere() || state() == State::Overrun) dropUnexpected();
  proto::Receiver::onEnded();
}

}  // namespace nccl_ucx::proto::stream
