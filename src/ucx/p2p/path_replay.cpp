// How a path resumes on a new endpoint under failover, and the acknowledgements that this needs.

#include "ucx/p2p/path.h"

namespace nccl_ucx::ucx::p2p {
namespace {

// The sender keeps a copy of every body. From the first of these amounts on an acknowledgement rides along
// with other records, and from the second it travels alone.
constexpr uint32_t kWorthAcknowledging = 32 << 10;
constexpr uint32_t kMostUnacknowledged = 512 << 10;
// Time enough for NCCL to post its next receive, on whose CTS the acknowledgement of a put can ride.
constexpr uint8_t kPumpsBeforeAck = 6;

bool isPartOf(const Record& record, const Stripe& stripe) {
  const OutgoingMessage& message = *stripe.message;
  return record.kind == RecordKind::Data && message.mode == OutgoingMessage::Mode::Put &&
         record.connection == message.sender->receiver && record.message == message.id &&
         record.offset >= stripe.end - stripe.size && record.offset < stripe.end;
}

}  // namespace

// Only the end of the receiver's endpoint stops a late write, so the count that the peer is told is taken
// after it.
void Path::fence() {
  if (state_ == State::Unused || state_ == State::Ended) return;
  if (endpoint_) settle();
  state_ = State::Broken;
  closeEndpoint();
  hello_ = Hello::NotYet;

  placedBytes_ = placedCount_ = 0;
  tailDue_ = nullptr;
  while (!placed_.empty()) {
    Stripe& stripe = placed_.pop();
    stripe.placed = 0;
    stripe.started = true;
    stripe.state == Stripe::State::Abandoned ? inFlight_.push(stripe) : stripes_.pushFront(stripe);
  }
  // The first tracked packet of the next endpoint follows the peer's fence, and all that is replayed.
  tracked_ = 0;
  trackerDue_ = true;
  for (const Queue<Stripe>* queue : {&inFlight_, &stripes_})
    queue->forEach([](Stripe& stripe) { stripe.mark = 1; });
}

void Path::reopen() try {
  if (state_ != State::Broken) return;
  openEndpoint();
  sendAddress();
} catch (const Error& error) {
  state_ = State::Broken;
  lastError_.emplace(error.status(), error.what());
}

// Puts whose stripes are still here are made again. Every other record is sent again from its copy.
void Path::rewind(uint32_t received) {
  if (isBefore(received, acknowledged_) || isBefore(sent_, received))
    throw Error(Status::Remote, "it sent a control message with a value out of range");
  onAck(received);
  std::vector<std::byte> replayed;
  log_->forEach([&](const Record& record, Bytes body) {
    const auto holdsIt = [&](const Stripe& stripe) { return isPartOf(record, stripe); };
    Stripe* stripe = inFlight_.find(holdsIt);
    if (!stripe) stripe = stripes_.find(holdsIt);
    if (stripe) {
      stripe->cursor = std::min(stripe->cursor, record.offset);
      if (stripe->state == Stripe::State::Written) stripe->state = Stripe::State::Queued;
      --stripe->message->sender->recordsWritten;
    } else {
      replayed.insert(replayed.end(), body.data() - sizeof record, body.data() + body.size());
      ++postedRecords_;
    }
  });
  log_->dropOldest(sent_ - received);
  control_.insert(control_.begin(), replayed.begin(), replayed.end());
  sent_ = received;
  for (uint32_t* record : {&lastData_, &lastOpen_, &lastLarge_}) {
    if (isBefore(sent_ + postedRecords_, *record)) *record = sent_ + postedRecords_;
  }

  Queue<Stripe> again;
  inFlight_.extractAll([](const Stripe& stripe) { return stripe.state == Stripe::State::Queued; },
                       [&](Stripe& stripe) { again.pushFront(stripe); });
  while (!again.empty()) stripes_.pushFront(again.pop());
  for (const Queue<Stripe>* queue : {&inFlight_, &stripes_})
    queue->forEach([&](Stripe& stripe) { stripe.record = received; });
}

void Path::acknowledgeEarly(const Record& record, Path& control, bool moreMayCome) {
  bytesSinceAck_ += sizeof record + record.body;
  const bool holdsSender = !isTcp_ && record.value > 0;
  const bool isWorthIt =
      bytesSinceAck_ >= (control.control_.empty() ? kMostUnacknowledged : kWorthAcknowledging);
  if (!holdsSender && !isWorthIt) return;
  ackCarrier_ = &control;
  if (isWorthIt || !moreMayCome || !control.control_.empty()) return acknowledgeNow();
  if (ackDelay_ > 0) return;
  ++context_.delayedAcks;
  ackDelay_ = kPumpsBeforeAck;
  schedule();
}

void Path::countDownToAck() {
  if (ackDelay_ == 1 || !ackCarrier_->control_.empty()) return acknowledgeNow();
  --ackDelay_;
}

// The one at the next tick is sent all the same, since this one may take another rail and be lost there.
void Path::acknowledgeNow() {
  cancelAck();
  bytesSinceAck_ = 0;
  ackCarrier_->post(acknowledgement());
}

void Path::trim() {
  if (!log_ || std::exchange(sentAtLastTrim_, sent_) != sent_) return;
  log_->trim();
  if (control_.empty() && control_.capacity() > kLargestBatch) control_.shrink_to_fit();
}

}  // namespace nccl_ucx::ucx::p2p
