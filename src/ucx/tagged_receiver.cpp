#include "ucx/tagged_receiver.h"

namespace nccl_ucx::ucx {

void TaggedReceiver::post(Buffer& buffer) {
  Arrival* arrival = early_.extract([&](const Arrival& early) { return early.record.tag == buffer.tag; });
  if (!arrival) {
    if (!hasFailed()) posted_.push(buffer);
    return;
  }
  const bool isOffer = arrival->record.kind == RecordKind::Offer;
  // Of a lost sender's messages, only those that are here in full can still be received.
  const bool isWhole = !isOffer && arrival->stored == arrival->record.size;
  if ((hasFailed() && !isWhole) || !meet(buffer, arrival->record)) return early_.pushFront(*arrival);
  if (isOffer) {
    accept(buffer, arrival->record, std::exchange(arrival->rendezvous, nullptr));
  } else {
    unstash(buffer, *arrival);
  }
  release(*arrival);
}

void TaggedReceiver::unstash(Buffer& buffer, const Arrival& arrival) {
  const Region* region = buffer.memory->region.get();
  if (arrival.record.size > 0 && region && region->onGpu()) return session_.onProtocolError();
  session_.stash().copyOut(arrival, buffer.data + arrival.record.offset);
  if (&arrival != stashing_) return markFilled(buffer);
  stashing_ = nullptr;
  startFilling(buffer, arrival.record, {}, arrival.stored);
}

Buffer* TaggedReceiver::takePosted(int tag) {
  return posted_.extract([&](const Buffer& buffer) { return buffer.tag == tag; });
}

// Matching rests on order, so a transport that lost it must not go unseen.
bool TaggedReceiver::onTagged(const Record& record, Bytes body) {
  if (record.sequence != sequence_++) return false;
  return record.kind == RecordKind::Message ? onMessage(record, body) : onOffer(record, nullptr);
}

bool TaggedReceiver::onRendezvous(const Record& record, void* descriptor) {
  if (record.sequence == sequence_++ && onOffer(record, descriptor)) return true;
  session_.onProtocolError();
  return false;
}

bool TaggedReceiver::onMessage(const Record& record, Bytes body) {
  if (stashing_ || isFilling()) return false;
  if (Buffer* buffer = takePosted(record.tag)) {
    session_.repay(record, flow_);
    return !meet(*buffer, record) || startFilling(*buffer, record, body);
  }
  stashing_ = session_.stash().open(record);
  if (!stashing_) return false;
  early_.push(*stashing_);
  return onMore(body);
}

bool TaggedReceiver::onMore(Bytes body) {
  if (!stashing_) return Receiver::onMore(body);
  if (body.size() > stashing_->record.size - stashing_->stored) return false;
  session_.stash().append(*stashing_, body);
  if (stashing_->stored == stashing_->record.size) stashing_ = nullptr;
  return true;
}

bool TaggedReceiver::onOffer(const Record& record, void* descriptor) {
  if (offers_.full()) return false;
  Buffer* buffer = takePosted(record.tag);
  if (buffer && meet(*buffer, record)) {
    accept(*buffer, record, descriptor);
  } else {
    early_.push(*offers_.acquire(record, descriptor));
  }
  return true;
}

void TaggedReceiver::accept(Buffer& buffer, const Record& offer, void* descriptor) {
  if (!descriptor) {
    buffer.senderSlot = offer.slot;
    return name(buffer);
  }
  buffer.state = Buffer::State::Filling;
  ucp_request_param_t params;
  params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  params.cb.recv_am = onFetched;
  params.user_data = &buffer;
  describeMemory(params, buffer.memory->region.get());
  void* request =
      ucp_am_recv_data_nbx(worker().get(), descriptor, buffer.data + offer.offset, offer.size, &params);
  if (UCS_PTR_IS_ERR(request)) return session_.onUcxError(UCS_PTR_STATUS(request));
  if (request) return countOperations(+1);
  oweDelivery();
  markFilled(buffer);
}

void TaggedReceiver::onFetched(void* request, ucs_status_t status, size_t, void* argument) noexcept {
  ucp_request_free(request);
  Buffer& buffer = *static_cast<Buffer*>(argument);
  auto& self = *static_cast<TaggedReceiver*>(buffer.receive->owner);
  self.countOperations(-1);
  if (status != UCS_OK) return self.session_.onUcxError(status);
  self.oweDelivery();  // UCX's acknowledgement, which the sender awaits
  self.markFilled(buffer);
}

bool TaggedReceiver::announce(const Buffer& buffer) {
  return flow_.append(
      {.kind = RecordKind::Want, .slot = buffer.senderSlot, .channel = number(), .sequence = buffer.slot});
}

void TaggedReceiver::release(Arrival& arrival) {
  if (arrival.record.kind == RecordKind::Offer) {
    return offers_.release(arrival);
  }
  session_.repay(arrival.record, flow_);
  session_.stash().release(arrival);
}

void TaggedReceiver::onFailure() {
  Receiver::onFailure();
  posted_.clear();
  stashing_ = nullptr;
}

void TaggedReceiver::releaseResources(bool keepArrivals) {
  offers_.forEach([&](Arrival& offer) {
    if (offer.rendezvous)
      ucp_am_data_release(session_.worker().get(), std::exchange(offer.rendezvous, nullptr));
  });
  while (!keepArrivals && !early_.empty()) release(early_.pop());
}

}  // namespace nccl_ucx::ucx
