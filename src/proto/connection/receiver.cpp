#include "proto/connection/receiver.h"

namespace nccl_ucx::proto {

Receiver::~Receiver() {
  receives_.forEach([&](Receive&) { --peer_.usage.openReceives; });
}

void Receiver::onRecord(Path& /*path*/, const Record& record, Bytes /*body*/) {
  if (record.kind == RecordKind::Open) return markOpen();
  if (record.kind == RecordKind::Overrun) return onOverrun(record);
  if (record.kind != RecordKind::Close) rejectRecord();
  closeReceived_ = true;
  recordsInAll_ = record.value;
  if (isDrained()) end(State::PeerClosed);
}

void Receiver::markOpen() {
  if (!std::exchange(isOpen_, true) && !isActive()) onEnded();
}

// The acknowledgements go ahead of the Close, so the sender learns that its last messages have arrived. Over
// RDMA nothing else tells it once this worker has gone.
void Receiver::onEnded() {
  endWaits(waiting_);
  if (!isOpen_ || std::exchange(closeSent_, true)) return;
  for (Rail* rail : rails_) rail->acknowledge(controlPath(), rail != rails_.front() && !isTcp());
  post({RecordKind::Close});
  if (!isTcp() && !closeReceived_) controlPath().oweLast();
}

void Receiver::findOldestWait(Duration now, std::optional<Wait>& oldest) {
  using enum telemetry::Awaited;
  receives_.forEach([&](Receive& receive) {
    for (const Buffer& buffer : receive.buffers()) {
      if (!buffer.isFilled() && isActive())
        noteWait(receive.firstSeen, {now, buffer.capacity, buffer.arrived > 0 ? RestOfMessage : PeerSend},
                 oldest);
    }
  });
}

}  // namespace nccl_ucx::proto
