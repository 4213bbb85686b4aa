// How a path opens, ends and counts. path_writer.cpp has what it writes, and path_replay.cpp how it resumes.

#include "ucx/p2p/path.h"

#include <algorithm>

namespace nccl_ucx::ucx::p2p {
namespace {

// On TCP, the end of the last put rides in the completion message.
constexpr uint32_t kTailSize = 8 << 10;
// Room for a few hundred records, so that the data path need not allocate.
constexpr size_t kControlReserve = 16 << 10;

}  // namespace

Path::Path(PathContext& context, Owner& owner, Peer& peer, const oob::PathName& name,
           const Position& position, LinkMeter& meter)
    : context_(context),
      owner_(owner),
      peer_(peer),
      name_(name),
      position_(position),
      meter_(meter),
      isTcp_(position.link().local.isTcp()),
      copiesAll_(!isTcp_ && !position.link().local.canPut),
      batchCapacity_(std::min(
          {position.link().local.sendSegment, position.link().remote.receiveSegment, kLargestBatch})),
      tailSize_(std::min(kTailSize, batchCapacity_ / 2)) {
  if (position.link().local.failover) log_.emplace();
}

Path::~Path() {
  close();
}

void Path::open() {
  if (state_ != State::Unused) return;
  openEndpoint();
  sendAddress();
}

void Path::openEndpoint() {
  if (name_.role == oob::PathRole::Control) control_.reserve(kControlReserve);
  oob::PathName onLink = name_;
  onLink.localPort = position_.link().local.index;
  onLink.remotePort = position_.link().remote.index;
  endpoint_ = context_.transport.openEndpoint(onLink, peer_.roundTrip, *this);
  id_ = context_.paths.add(*this);
  state_ = State::Offered;
}

void Path::closeEndpoint() {
  cancelAck();
  endpoint_.reset();
  context_.paths.remove(std::exchange(id_, 0));
}

void Path::sendAddress() {
  owner_.sendAddress({{},
                      name_,
                      id_,
                      state_ != State::Offered,
                      endpoint_->address(),
                      position_.epoch,
                      position_.current,
                      received_});
}

void Path::repeatAddress() {
  if (state_ == State::Offered || state_ == State::Connected) sendAddress();
}

// Nothing is sent until both sides have connected: a queue pair that is not ready drops packets in silence.
// If both sides offer at once, each answers the other's offer.
void Path::onAddress(const oob::EndpointAddress& frame) try {
  if (state_ >= State::Broken) return;
  if (state_ == State::Unused) openEndpoint();
  if (state_ < State::Connected) {
    remoteId_ = frame.pathId;
    state_ = State::Connected;
    if (log_) rewind(frame.received);
    // Probes retry a dead link all the time, and must not stop the traffic on the others.
    if (name_.group == oob::PathName::kProbeGroup && endpoint_->connectWouldWait(frame.address))
      throw Error(Status::Remote, "its port does not answer ARP");
    endpoint_->connect(frame.address);
  }
  if (!frame.connected) return sendAddress();
  if (hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
} catch (const Error& error) {
  if (!log_ || (error.status() == Status::System && position_.epoch == 0)) throw;
  onError(error.status(), error.what());
}

void Path::onHello() {
  if (state_ != State::Connected) return;
  state_ = State::Open;
  if (hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
}

void Path::onError(Status status, const char* what) {
  if (!log_) return end(status, what);
  if (state_ >= State::Broken) return;
  state_ = State::Broken;
  lastError_.emplace(status, what);
}

void Path::end(Status status, const char* what) {
  if (std::exchange(state_, State::Ended) != State::Ended) owner_.onPathError(*this, status, what);
}

void Path::close() {
  state_ = State::Ended;
  log_.reset();
  if (endpoint_) settle();
  closeEndpoint();
  if (std::exchange(scheduled, false)) context_.scheduled.remove(*this);
  control_ = {};
  for (Queue<Stripe>* queue : {&inFlight_, &placed_, &stripes_}) {
    while (!queue->empty()) {
      Stripe& stripe = queue->pop();
      stripe.message->sender->onStripeReleased(stripe);
    }
  }
}

void Path::post(const Record& record, Bytes body) {
  if (state_ == State::Ended) return;
  const Bytes head = bytesOf(record);
  control_.insert(control_.end(), head.begin(), head.end());
  control_.insert(control_.end(), body.begin(), body.end());
  postedRecords_ += isCounted(record);
  if (record.kind == RecordKind::Open) lastOpen_ = lastData_ = sent_ + postedRecords_;
  schedule();
}

// A put that has begun still gets its completion message, which tells a closing receiver that it has ended.
void Path::abandonStripesOf(const StripeOwner& sender) {
  const auto abandon = [&](Stripe& stripe) {
    if (stripe.message->sender == &sender) stripe.state = Stripe::State::Abandoned;
    return stripe.message->sender == &sender;
  };
  placed_.forEach(abandon);
  stripes_.extractAll(abandon, [&](Stripe& stripe) {
    if (!stripe.started) return stripe.message->sender->onStripeReleased(stripe);
    inFlight_.push(stripe);
  });
  schedule();
}

bool Path::pump() {
  if (!endpoint_) return false;
  if (ackDelay_ > 0) countDownToAck();
  bool blocked = false;
  try {
    blocked = writes_ && state_ < State::Broken && !write();
  } catch (const Error& error) {
    end(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    end(Status::System, "out of memory");
  }
  settle();
  // A socket calls back when it has room, and a queue pair does not.
  return (blocked && !isTcp_ && state_ < State::Broken) || ackDelay_ > 0;
}

// Under failover a put may have to be made again. A NIC acknowledges one before it has written it, so on RDMA
// only the receiver can say that it has landed.
void Path::settle() {
  while (!inFlight_.empty() && !isBefore(endpoint_->completed(), inFlight_.front().mark)) {
    Stripe& stripe = inFlight_.front();
    if (log_ && !isTcp_ && stripe.message->mode == OutgoingMessage::Mode::Put &&
        !hasAcknowledged(stripe.record))
      return;
    inFlight_.pop();
    if (stripe.state == Stripe::State::Written) stripe.state = Stripe::State::Delivered;
    stripe.message->sender->onStripeReleased(stripe);
  }
}

void Path::acknowledge(Path& control) {
  if (std::exchange(receivedAtLastAck_, received_) == received_) return;
  control.post(acknowledgement());
}

void Path::onAck(uint32_t count) {
  if (!isBefore(acknowledged_, count) || isBefore(sent_, count)) return;
  if (log_) {
    log_->dropOldest(count - acknowledged_);
    lastError_.reset();
    if (!inFlight_.empty()) schedule();
  }
  acknowledged_ = count;
  meter_.onAck(*this);
  // Or they would seem to lie ahead once the counts have wrapped.
  for (uint32_t* record : {&lastData_, &lastOpen_, &lastLarge_}) {
    if (isBefore(*record, count)) *record = count;
  }
}

bool Path::isWaiting() const {
  if (state_ != State::Open) return state_ != State::Unused && state_ != State::Ended;
  return hasUnansweredRecords() || !stripes_.empty() || !placed_.empty();
}

std::optional<Clock::time_point> Path::checkStall(Clock::time_point now) {
  // What TCP calls complete may only have reached this host's kernel.
  const uint32_t completed = endpoint_ && !isTcp_ ? endpoint_->completed() : 0;
  // A path that resumes again and again, and never delivers, must still run out of time.
  const uint32_t progress = acknowledged_ + (log_ ? 0 : completed + static_cast<uint32_t>(state_));
  if (std::exchange(progressAtLastCheck_, progress) != progress || !isWaiting()) stalledSince_.reset();
  if (!stalledSince_ && isWaiting()) stalledSince_ = now;
  return stalledSince_;
}

}  // namespace nccl_ucx::ucx::p2p
