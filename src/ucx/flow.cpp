#include "ucx/flow.h"

#include <algorithm>
#include <utility>

#include "ucx/channel.h"
#include "ucx/region.h"
#include "ucx/session.h"

namespace nccl_ucx::ucx {
namespace {

// What the kernel hands a NIC, or loopback, as one packet.
constexpr size_t kMaxBatchSize = 65000;
// Pieces are cut between LL128's lines, and so between LL's words.
constexpr size_t kPieceAlignment = 128;

ucp_request_param_t eagerParams() {
  ucp_request_param_t params;  // UCX reads only what the mask names, and the whole is large
  params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = UCP_AM_SEND_FLAG_EAGER;
  describeMemory(params, nullptr);
  return params;
}

}  // namespace

Flow::Flow(Session& session, uint32_t index)
    : session_(session),
      index_(index),
      endpoint_(session.worker().get(), session.peer().ucxAddress, {onError, this},
                "cannot reach " + session.description() + "; compare UCX_TLS and the routes on both hosts"),
      keepsOrder_(session.worker().device().canPut && endpoint_.keepsOrder()),
      segment_(session.worker().self().sendSegment),
      batchCapacity_(std::min(segment_, kMaxBatchSize)),
      batch_(std::make_unique_for_overwrite<std::byte[]>(batchCapacity_)),
      immediate_(!session.worker().device().rdma && !session.worker().self().staged) {}

void Flow::schedule() {
  session_.worker().schedule(*this);
}

void Flow::schedule(Channel& channel) {
  if (!std::exchange(channel.scheduled, true)) channels_.push(channel);
  schedule();
}

void Flow::forget(Channel& channel) {
  if (std::exchange(channel.scheduled, false)) channels_.remove(channel);
  while (departures_.extract([&](const Departure& departure) { return departure.channel == &channel; })) {
  }
}

// Returns whether everything was taken.
bool Flow::gather() {
  if (stopped_ || batchInFlight_) return false;
  bool open = (notes_.empty() && syncToAnswer_ == 0) || appendNotes();
  while (open && !channels_.empty()) {
    Channel& channel = channels_.front();
    const Channel::Output output = channel.emit();
    open = output != Channel::Output::Blocked && !stopped_;
    if (!open) break;
    channels_.pop();
    channel.scheduled = output == Channel::Output::More;
    if (channel.scheduled) channels_.push(channel);
  }
  return open;
}

void Flow::pack() {
  gather();
}

bool Flow::pump() {
  bool open = gather();
  if (open) {
    // Under back-pressure UCX may hold the end of the last write, which would stall if NCCL stopped polling.
    // It takes a further message, even an empty one, only when that end has left.
    const bool mayHoldEnd = std::exchange(congested_, false) && !departures_.empty();
    if (batchSize_ > sizeof(Envelope) || mayHoldEnd || session_.owesManyCredits()) {
      open = sendBatch();
    } else {
      settleDepartures();
    }
  }
  return !open && !stopped_ && !batchInFlight_;
}

bool Flow::appendNotes() {
  for (; !notes_.empty(); notes_.erase(notes_.begin())) {
    if (!append(notes_.front())) return false;
  }
  if (syncToAnswer_ == 0 || loosePuts_ > 0) return true;
  if (!append({.kind = RecordKind::Synced, .sequence = syncToAnswer_})) return false;
  syncToAnswer_ = 0;
  return true;
}

bool Flow::append(const Record& record, Bytes body, Bytes moreBody) {
  const size_t size = sizeof record + body.size() + moreBody.size();
  if (size > batchCapacity_ - batchSize_ && !sendBatch()) return false;
  copyBytes(moreBody, copyBytes(body, copyBytes(bytesOf(record), batch_.get() + batchSize_)));
  batchSize_ += size;
  return true;
}

// Equal pieces, so that the last is no runt.
size_t Flow::pieceSize(size_t left, size_t room) const {
  room = (room - sizeof(Heading)) / kPieceAlignment * kPieceAlignment;
  if (left <= room) return left;
  const size_t pieces = (left + room - 1) / room;
  return (left / pieces + kPieceAlignment - 1) / kPieceAlignment * kPieceAlignment;
}

std::optional<uint32_t> Flow::write(Record record, Bytes body, bool alone) {
  if (immediate_ && body.size() > kMaxPackedSize) {
    if (!drain()) return std::nullopt;
    const bool othersWait = channels_.front().next != nullptr;
    record.body = pieceSize(body.size(), alone || othersWait ? batchCapacity_ : segment_);
    const Heading heading{envelope(), record};
    if (sendAtOnce(heading.envelope, bytesOf(heading), body.first(record.body))) return record.body;
    if (immediate_) return std::nullopt;
  }
  record.body = pieceSize(body.size(), batchCapacity_);
  if (!append(record, body.first(record.body))) return std::nullopt;
  return record.body;
}

// UCX refuses alike when the way is blocked and when the message is too large, so a bare envelope tells
// which.
bool Flow::sendAtOnce(const Envelope& front, Bytes header, Bytes body) {
  if (trySend(header, body)) {
    settleDepartures();
    return true;
  }
  if (!stopped_ && trySend({}, bytesOf(front))) {
    immediate_ = false;
  } else {
    session_.oweCredits(front.credits);
    congested_ = true;
  }
  return false;
}

bool Flow::trySend(Bytes header, Bytes body) {
  ucp_request_param_t params = eagerParams();
  params.op_attr_mask |= UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
  void* result = ucp_am_send_nbx(endpoint_.get(), kActiveMessageId, header.data(), header.size(), body.data(),
                                 body.size(), &params);
  const ucs_status_t status = UCS_PTR_STATUS(result);
  if (status != UCS_OK && status != UCS_ERR_NO_RESOURCE) fail(status);
  return status == UCS_OK;
}

bool Flow::drain() {
  return batchSize_ == sizeof(Envelope) || sendBatch();
}

Envelope Flow::envelope() {
  return {session_.worker().self().worker, session_.takeOwedCredits(), index_};
}

bool Flow::sendBatch() {
  const Envelope front = envelope();
  std::memcpy(batch_.get(), &front, sizeof front);
  if (!immediate_) return postBatch();
  if (!sendAtOnce(front, {}, {batch_.get(), batchSize_})) return !immediate_ && sendBatch();
  batchSize_ = sizeof(Envelope);
  return true;
}

bool Flow::sendAlone(const Record& record, Bytes body) {
  copyBytes(body, copyBytes(bytesOf(record), copyBytes(bytesOf(envelope()), batch_.get())));
  batchSize_ = sizeof(Heading) + body.size();
  return postBatch();
}

[[gnu::always_inline]] inline bool Flow::postBatch() {
  ucp_request_param_t params = eagerParams();
  params.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  params.cb.send = onBatchSent;
  params.user_data = this;
  const size_t size = std::exchange(batchSize_, sizeof(Envelope));
  void* request = ucp_am_send_nbx(endpoint_.get(), kActiveMessageId, nullptr, 0, batch_.get(), size, &params);
  if (!request) {
    settleDepartures();
  } else if (UCS_PTR_IS_ERR(request)) {
    fail(UCS_PTR_STATUS(request));
  } else {
    batchInFlight_ = true;
    session_.countOperations(+1);
  }
  return !request;
}

void Flow::onBatchSent(void* request, ucs_status_t status, void* flow) noexcept {
  ucp_request_free(request);
  Flow& self = *static_cast<Flow*>(flow);
  self.batchInFlight_ = false;
  self.session_.countOperations(-1);
  if (status != UCS_OK) return self.fail(status);
  self.settleDepartures();
  self.schedule();
}

void Flow::settleDepartures() {
  while (!departures_.empty()) *departures_.pop().done = true;
}

void Flow::note(const Record& record) {
  notes_.push_back(record);
  schedule();
}

uint32_t Flow::sync() {
  note({.kind = RecordKind::Sync, .sequence = ++syncsSent_});
  return syncsSent_;
}

void Flow::onRecord(const Record& record) {
  if (record.kind == RecordKind::Synced) {
    syncsAnswered_ = record.sequence;
  } else {
    syncToAnswer_ = record.sequence;
    schedule();
  }
}

void Flow::countLoosePuts(int change) {
  loosePuts_ += change;
  if (loosePuts_ == 0 && syncToAnswer_ != 0) schedule();
}

void Flow::onError(void* flow, ucp_ep_h, ucs_status_t status) noexcept {
  static_cast<Flow*>(flow)->fail(status);
}

void Flow::fail(ucs_status_t status) {
  stopped_ = true;
  session_.onUcxError(status);
}

}  // namespace nccl_ucx::ucx
