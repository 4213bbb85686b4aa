#include "ucx/direct_sender.h"

namespace nccl_ucx::ucx {
namespace {

// Up to here, host memory is cheaper to carry in the notice than to put ahead of it.
constexpr uint32_t kLargestInlined = 1024;

ucp_request_param_t callbackParams(ucp_send_nbx_callback_t callback, Send& send) {
  ucp_request_param_t params;
  params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  params.cb.send = callback;
  params.user_data = &send;
  return params;
}

}  // namespace

// The usual send is inlined here, and the rest is not: scripts/measure-rdma counts the cost.
Status DirectSender::send(const Part& part, Request*& request) {
  return post(
      part, request, [this](Send & send) __attribute__((always_inline)) { start(send); });
}

[[gnu::always_inline]] inline void DirectSender::start(Send& send) {
  const int tag = send.record().tag;
  Grant* grant = unfilled_.extract([&](const Grant& offered) { return offered.tag == tag; });
  if (!grant || !grant->key || send.record().total > grant->capacity || !flow_.isClear()) {
    return enqueue(send, grant);
  }
  sendNow(send, *grant);
  grants_.release(*grant);
}

[[gnu::always_inline]] inline bool DirectSender::needsPut(const Send& send, const Grant& grant) {
  const uint32_t size = send.heading.record.size;
  if (grant.key && size > kLargestInlined) return true;
  return size > 0 && (grant.onGpu || (send.memory->region && send.memory->region->onGpu()));
}

// Skips the flow's queues, which would cost more than the send.
[[gnu::always_inline]] inline void DirectSender::sendNow(Send& send, const Grant& grant) {
  Record& record = send.record();
  record.slot = grant.slot;
  oweDelivery();
  if (needsPut(send, grant)) {
    record.kind = RecordKind::Placed;
    send.remoteAddress = grant.address + record.offset;
    send.remoteKey = grant.key;
    if (!startPut(send)) return;
  } else {
    record.kind = RecordKind::Fill;
    record.body = record.size;
    --grant.key->users;
  }
  send.state = Send::State::Written;
  send.departed = flow_.sendAlone(record, {send.data, record.body});
  if (!send.departed) depart(send);
}

[[gnu::noinline]] void DirectSender::enqueue(Send& send, Grant* grant) {
  if (grant) {
    match(send, *grant);
    grants_.release(*grant);
    return;
  }
  send.state = Send::State::Waiting;
  ungranted_.push(send);
  worker().progress();  // the grant may be waiting unread
}

bool DirectSender::onReply(const Record& record, Bytes body) {
  if (record.kind != RecordKind::Grant || grants_.full()) return false;
  Grant grant{.address = 0,
              .key = nullptr,
              .capacity = record.total,
              .tag = record.tag,
              .slot = record.slot,
              .onGpu = false,
              .next = nullptr};
  if (Placement placement{}; take(body, placement)) {
    grant.address = placement.address;
    grant.onGpu = placement.onGpu != 0;
    if (worker().device().canPut) grant.key = keys_.acquire(flow_.endpoint().get(), placement.region, body);
    if (!grant.key && (grant.onGpu || worker().device().canPut)) return false;
  }
  if (Send* send = ungranted_.extract([&](Send& waiting) { return waiting.record().tag == grant.tag; })) {
    match(*send, grant);
  } else {
    unfilled_.push(*grants_.acquire(grant));
  }
  return true;
}

void DirectSender::match(Send& send, const Grant& grant) {
  Record& record = send.record();
  const bool overruns = record.total > grant.capacity;
  const bool puts = needsPut(send, grant);
  send.state = Send::State::Matched;
  send.remoteAddress = grant.address + record.offset;
  send.remoteKey = grant.key;
  record.slot = grant.slot;
  record.kind = puts || overruns ? RecordKind::Placed : RecordKind::Fill;
  if (overruns || !puts) dropKey(send.remoteKey);
  if (overruns) {
    send.state = Send::State::Overrun;
  } else if (puts && !grant.key) {
    return session_.onUcxError(UCS_ERR_UNSUPPORTED);
  }
  makeReady(send);
}

Channel::Output DirectSender::advance(Send& send) {
  if (send.record().kind == RecordKind::Fill) return stream(send);
  if (send.state == Send::State::Matched) put(send);
  if (send.state == Send::State::InUcx) return Output::Done;
  if (!flow_.append(send.record())) return Output::Blocked;
  // The receiver answers the notice of an overrun by failing both ends.
  if (send.state == Send::State::Unnoticed) depart(send);
  return Output::Done;
}

// Returns whether a notice may follow. UCX can fail a put by calling back before it returns.
[[gnu::always_inline]] inline bool DirectSender::startPut(Send& send) {
  ucp_request_param_t params = callbackParams(onPutDone, send);
  // Otherwise UCX tries an inline copy first, which faults on GPU memory.
  params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
  describeMemory(params, send.memory->region.get());
  send.state = Send::State::InUcx;
  void* request = ucp_put_nbx(flow_.endpoint().get(), send.data, send.record().size, send.remoteAddress,
                              send.remoteKey->handle, &params);
  if (track(send, request) || UCS_PTR_IS_ERR(request)) dropKey(send.remoteKey);
  return !session_.isDoomed();
}

void DirectSender::put(Send& send) {
  if (!startPut(send)) return;
  if (!flow_.keepsOrder()) {
    const ucp_request_param_t params = callbackParams(onPutFlushed, send);
    void* request = ucp_ep_flush_nbx(flow_.endpoint().get(), &params);
    if (UCS_PTR_IS_PTR(request)) flow_.countLoosePuts(+1);
    if (!track(send, request)) return;
  }
  send.state = Send::State::Unnoticed;
}

// May run inside ucp_put_nbx, before `track`; the counts even out.
void DirectSender::onPutDone(void* request, ucs_status_t status, void* argument) noexcept {
  Send& send = *static_cast<Send*>(argument);
  auto& self = *static_cast<DirectSender*>(send.owner);
  if (status != UCS_OK || self.hasFailed()) return self.onPutEndedBadly(send, request, status);
  --std::exchange(send.remoteKey, nullptr)->users;
  --send.operations;
  self.countOperations(-1);
  ucp_request_free(request);
}

[[gnu::noinline]] void DirectSender::onPutEndedBadly(Send& send, void* request, ucs_status_t status) {
  dropKey(send.remoteKey);
  untrack(send, request, status);
}

void DirectSender::onPutFlushed(void* request, ucs_status_t status, void* argument) noexcept {
  Send& send = *static_cast<Send*>(argument);
  auto& self = *static_cast<DirectSender*>(send.owner);
  self.flow_.countLoosePuts(-1);
  if (!self.untrack(send, request, status) || self.hasFailed()) return;
  send.state = Send::State::Unnoticed;
  self.makeReady(send);
}

void DirectSender::dropKey(RemoteKey*& key) {
  if (!key) return;
  --std::exchange(key, nullptr)->users;
  if (hasFailed()) keys_.prune();
}

void DirectSender::onFailure() {
  Sender::onFailure();
  ungranted_.clear();
  while (!unfilled_.empty()) dropKey(unfilled_.pop().key);
  sends_.forEach([&](Send& send) {
    if (send.state == Send::State::Matched) dropKey(send.remoteKey);
  });
}

}  // namespace nccl_ucx::ucx
