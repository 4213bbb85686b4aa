#include "proto/path/path.h"

#include "proto/path/rail.h"

namespace nccl_ucx::proto {
namespace {

// The peer keeps a copy of each record until it is acknowledged.
uint32_t mostHeldFor(const oob::PortInfo& port, const oob::PathName& name) {
  return !port.canResume() ? UINT32_MAX : name.role == oob::PathRole::Control ? 32 << 10 : 512 << 10;
}

}  // namespace

Path::Path(PathContext& context, Rail& rail, const oob::PathName& name)
    : context_(context),
      rail_(rail),
      name_(name),
      mostHeldByPeer_(mostHeldFor(rail.local(), name)),
      writer_(context, rail.pace(), rail.local(), rail.remote(), name.role == oob::PathRole::BulkOut) {}

void Path::open() {
  if (state_ != State::Unused) return;
  openEndpoint();
  sendAddress();
}

void Path::openEndpoint() {
  const Position& position = rail_.position();
  oob::PathName onLink = name_;
  onLink.localPort = position.link().local.index;
  onLink.remotePort = position.link().remote.index;
  onLink.isExtra &= !hasSentHello_;  // or the peer may have used it
  endpoint_ = context_.worker.transport.openEndpoint(onLink, *this);
  id_ = context_.worker.paths.add(*this);
  link_ = rail_.local().failover ? position.current : -1;
  state_ = State::Offered;
}

void Path::sendAddress() {
  const Position& position = rail_.position();
  context_.owner.sendAddress({{},
                              name_,
                              id_,
                              state_ != State::Offered,
                              endpoint_->address(),
                              position.epoch,
                              position.current,
                              attempt_,
                              received_});
}

void Path::repeatAddress() {
  if (state_ == State::Offered || state_ == State::Connected) sendAddress();
}

// Nothing is sent until both sides have connected: a queue pair that is not ready drops packets in silence.
// If both sides offer at once, each answers the other's offer.
void Path::onAddress(const oob::EndpointAddress& frame) try {
  // The peer has not heard of an attempt that failed here before its offer went out.
  if (state_ == State::Ended || (frame.attempt < attempt_ && state_ != State::Broken)) return;
  const bool replaces = frame.attempt > attempt_;
  if (replaces && !rail_.local().canResume()) return;
  if (replaces) fence();
  attempt_ = std::max(attempt_, frame.attempt);
  if (state_ == State::Unused || replaces) openEndpoint();
  // The peer repeats an offer that we could not take up.
  if (state_ == State::Broken)
    return frame.connected || !rail_.local().canResume() ? void() : reopen(attempt_ + 1);
  if (state_ == State::Offered) connect(frame);
  if (!frame.connected) sendAddress();
  if (frame.connected && hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
} catch (const Error& error) {
  state_ = State::Broken;
  error_ = error;
}

void Path::connect(const oob::EndpointAddress& frame) {
  if (frame.received < writer_.log().acknowledged() || frame.received > writer_.log().written())
    throw Error(Status::Remote, "it sent a control message with a value out of range");
  onAcknowledged(frame.received);
  writer_.rewind();
  remoteId_ = frame.pathId;
  state_ = State::Connected;
  // Probes retry a dead link all the time, and must not stop the traffic on the others.
  if (name_.group == oob::PathName::kProbeGroup && endpoint_->connectWouldWait(frame.address))
    throw Error(Status::Remote, "its port does not answer ARP");
  endpoint_->connect(frame.address);
}

void Path::onHello() {
  if (state_ != State::Connected) return;
  state_ = State::Open;
  hasBeenOpen_ = true;
  if (hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
}

void Path::onError(Status status, const char* what) {
  if (state_ >= State::Broken) return;
  state_ = State::Broken;
  error_.emplace(status,
                 "UCX reports \"" + std::string(what) + "\" on " + rail_.position().link().local.name);
}

// Only the end of the receiver's endpoint stops a late write.
void Path::fence() {
  if (state_ == State::Unused || state_ == State::Ended) return;
  state_ = State::Broken;
  const uint64_t completed = endpoint_ ? endpoint_->completed() : 0;
  endpoint_.reset();
  writer_.settle(completed);
  context_.worker.paths.remove(std::exchange(id_, 0));
  hello_ = Hello::NotYet;
  kibReceivedByPeer_ = 0;
}

void Path::reopen(uint64_t attempt) try {
  if (state_ == State::Unused || state_ == State::Ended) return;
  fence();
  attempt_ = attempt;
  openEndpoint();
  sendAddress();
} catch (const Error& error) {
  state_ = State::Broken;
  error_ = error;
}

void Path::retry() {
  stall.onRetry();
  state_ == State::Offered ? sendAddress() : reopen(attempt_ + 1);
}

void Path::close(bool countsAsSent) {
  fence();
  state_ = State::Ended;
  writer_.close(countsAsSent);
  if (std::exchange(scheduled, false)) context_.worker.scheduled.remove(*this);
}

void Path::post(const Record& record, Bytes body) {
  if (state_ == State::Ended) return;
  writer_.post(record, body);
  schedule();
}

void Path::enqueue(Stripe& stripe) {
  writer_.enqueue(stripe);
  schedule();
}

uint64_t Path::putAtOnce(const Payload& message, uint64_t address, uint64_t key, const Record& record) {
  const RecordLog& log = writer_.log();
  if (state_ != State::Open || hello_ != Hello::Sent || !writes_ || log.written() != log.posted()) return 0;
  const PacketHead packet{{remoteId_, context_.credits.granted}, record};
  const int steps = endpoint_->putAndSend(message, address, key, packet, log.posted() + 1);
  if (steps == 0) return 0;
  steps == 2 ? writer_.skip() : post(packet.record);
  writer_.onPosted(record.value);
  return log.posted();
}

// A full queue pair is tried again anyway, so on RDMA only stripes have anything to learn.
void Path::onProgress() {
  delivered_ = std::max(delivered_, endpoint_->completed());
  if (rail_.isTcp() || writer_.hasWork()) schedule();
}

bool Path::pump() {
  bool isFull = false;
  if (writes_ && state_ < State::Broken && hello_ == Hello::Due) {
    isFull = !endpoint_->send(bytesOf(PacketHead{{remoteId_, context_.credits.granted}, {RecordKind::Hello}}),
                              {}, 0);
    if (!isFull) hello_ = Hello::Sent;
    hasSentHello_ |= !isFull;
  }
  try {
    if (writes_ && state_ == State::Open && !isFull) isFull = !writer_.write(target());
  } catch (const std::bad_alloc&) {
    state_ = State::Broken;
    error_.emplace(Status::System, "out of memory");
  }
  writer_.settle(endpoint_ ? endpoint_->completed() : 0);
  // A socket calls back when it has room, and a queue pair does not.
  return isFull && state_ < State::Broken && !rail_.isTcp();
}

void Path::acknowledge(Path& carrier, bool inFull) {
  if (state_ != State::Open || (std::exchange(heldByPeer_, 0) == 0 && !inFull)) return;
  carrier.writer_.postAck({.kind = RecordKind::Ack,
                           .connection = remoteId_,
                           .size = inFull ? static_cast<uint32_t>(endpoint_->bytesReceived() >> 10) : 0,
                           .value = static_cast<uint32_t>(received_)});
  carrier.schedule();
}

void Path::onAck(const Record& ack) {
  const uint64_t before = writer_.log().acknowledged();
  onAcknowledged(before + (ack.value - static_cast<uint32_t>(before)));
  if (ack.size != 0 && std::exchange(kibReceivedByPeer_, ack.size) != ack.size) ++reportsOfBytes_;
}

void Path::onAcknowledged(uint64_t count) {
  if (!writer_.acknowledge(count)) return;
  delivered_ = std::max(delivered_, count);
  if (state_ != State::Broken) error_.reset();
  rail_.meter().onAck(*this, count);
  if (writer_.hasWork()) schedule();
}

bool Path::isWaiting() const {
  if (isDispensable()) return false;
  if (state_ != State::Open) return state_ != State::Unused && state_ != State::Ended;
  return writer_.log().acknowledged() != writer_.log().posted() || writer_.hasWork();
}

// What TCP calls complete may only have reached this host's kernel, and a NIC under failover may be dying.
uint64_t Path::progress() const {
  const bool trustsNic = endpoint_ && !rail_.local().canResume();
  return writer_.log().acknowledged() + reportsOfBytes_ + (trustsNic ? endpoint_->completed() : 0);
}

}  // namespace nccl_ucx::proto
