#include "ucx/core/rdma_endpoint.h"

// Stops a queue pair. UCX exports this from 1.13, but does not install its header.
extern "C" ucs_status_t uct_ep_invalidate(uct_ep_h endpoint, const void* parameters);

namespace nccl_ucx::ucx {
namespace {

using Parts = std::array<Bytes, 2>;

size_t packParts(void* target, void* parts) {
  const auto& [first, second] = *static_cast<Parts*>(parts);
  copyBytes(second, copyBytes(first, static_cast<std::byte*>(target)));
  return first.size() + second.size();
}

ucs_status_t statusOf(ssize_t packed) {
  return packed >= 0 ? UCS_OK : static_cast<ucs_status_t>(packed);
}

}  // namespace

RdmaEndpoint::RdmaEndpoint(Interface& interface, unsigned pathIndex, Observer& observer, Cancelled& cancelled)
    : UctEndpoint(interface, pathIndex, observer),
      cancelled_(cancelled),
      largestTracked_(interface.device().canPut
                          ? std::min(proto::kLargestTracked, interface.attributes().cap.am.max_hdr)
                          : 0),
      largestShortPut_(interface.attributes().cap.put.max_short),
      isDc_(interface.device().isDc()) {}

RdmaEndpoint::~RdmaEndpoint() {
  destroy();
}

// DC's endpoints share a few queue pairs, and UCX takes one from a busy endpoint only for one that waits.
bool RdmaEndpoint::onRefused(ucs_status_t status) {
  if (status == UCS_ERR_NO_RESOURCE && isDc_) waiting_ = uct_ep_pending_add(handle_, &waiter_, 0) == UCS_OK;
  return isTaken(status);
}

// UCX takes an unused queue pair straight back. An empty message holds it until the caller tries again.
ucs_status_t RdmaEndpoint::onTurn(uct_pending_req_t* waiter) {
  RdmaEndpoint& self = *static_cast<Waiter*>(waiter)->endpoint;
  self.waiting_ =
      !self.failed_ && uct_ep_am_short(self.handle_, kIgnoredMessageId, 0, nullptr, 0) == UCS_ERR_NO_RESOURCE;
  return self.waiting_ ? UCS_ERR_NO_RESOURCE : UCS_OK;
}

bool RdmaEndpoint::track(uint64_t mark, auto post) {
  if (!isWritable() || tracked_ - finished_ == completions_.size()) return false;
  Completion& completion = completions_[tracked_ % completions_.size()];
  completion = {{onCompleted, 1, UCS_OK}, this, mark};
  if (!isPosted(post(&completion))) return false;
  ++tracked_;
  return true;
}

// Only a zero-copy send has a completion. That of a put would not cover the record behind it.
bool RdmaEndpoint::send(Bytes head, Bytes body, uint64_t mark) {
  if (mark <= completed_ || head.size() > largestTracked_ || !body.empty()) return sendCopy(head, body, mark);
  return track(mark, [&](uct_completion_t* completion) {
    return uct_ep_am_zcopy(handle_, kActiveMessageId, head.data(), head.size(), nullptr, 0, 0, completion);
  });
}

bool RdmaEndpoint::sendCopy(Bytes head, Bytes body, uint64_t mark) {
  Parts parts{head, body};
  if (mark > completed_ && head.size() + body.size() <= largestTracked_) {
    std::array<std::byte, proto::kLargestTracked> joined;
    return send({joined.data(), packParts(joined.data(), &parts)}, {}, mark);
  }
  return isWritable() && isPosted(statusOf(uct_ep_am_bcopy(handle_, kActiveMessageId, packParts, &parts, 0)));
}

bool RdmaEndpoint::putCopy(Bytes bytes, uint64_t address, uint64_t remoteKey) {
  if (!isWritable()) return false;
  if (bytes.size() <= largestShortPut_)
    return isPosted(uct_ep_put_short(handle_, bytes.data(), bytes.size(), address, remoteKey));
  Parts parts{bytes, {}};
  return isPosted(statusOf(uct_ep_put_bcopy(handle_, packParts, &parts, address, remoteKey)));
}

// No fence follows: RC keeps a send behind a put by itself, and a fence would slow the next put.
bool RdmaEndpoint::put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) {
  const uct_iov_t part = iovOf(parts.front());
  return isWritable() && isPosted(uct_ep_put_zcopy(handle_, &part, 1, address, remoteKey, nullptr));
}

[[gnu::flatten]] int RdmaEndpoint::putAndSend(const Payload& payload, uint64_t address, uint64_t remoteKey,
                                              const proto::PacketHead& packet, uint64_t mark) {
  return putAndSendOn(*this, payload, address, remoteKey, packet, mark);
}

bool RdmaEndpoint::read(Payload target, uint64_t address, uint64_t remoteKey) {
  const uct_iov_t part = iovOf(target);
  return track(0, [&](uct_completion_t* completion) {
    return uct_ep_get_zcopy(handle_, &part, 1, address, remoteKey, completion);
  });
}

void RdmaEndpoint::onCompleted(uct_completion_t* completion) {
  RdmaEndpoint& self = *static_cast<Completion*>(completion)->endpoint;
  if (completion->status != UCS_OK) return self.onError(completion->status);
  if (self.failed_ || !self.observer_) return;
  ++self.finished_;
  self.completed_ = static_cast<Completion*>(completion)->mark;
  self.observer_->onProgress();
}

// The queue pair stops at once: by the cancel, by being destroyed if it is idle, or else by being
// invalidated. rc_verbs cannot be invalidated, but is safe to destroy.
void RdmaEndpoint::close() noexcept try {
  observer_ = nullptr;
  if (waiting_)
    uct_ep_pending_purge(
        handle_, [](uct_pending_req_t*, void*) {}, nullptr);
  if (!handle_ || !interface_.device().canPut || drain() ||
      (cancelStatus_ != UCS_INPROGRESS && uct_ep_invalidate(handle_, nullptr) == UCS_ERR_UNSUPPORTED)) {
    delete this;
  } else {
    cancelled_.emplace_back(this);
  }
} catch (const std::bad_alloc&) {
  // It has stopped, and is leaked.
}

bool RdmaEndpoint::drain() {
  if (cancelStatus_ == UCS_ERR_NO_RESOURCE)
    cancelStatus_ = uct_ep_flush(handle_, UCT_FLUSH_FLAG_CANCEL, &cancellation_);
  return cancelStatus_ == UCS_INPROGRESS ? cancellation_.count == 0 : cancelStatus_ != UCS_ERR_NO_RESOURCE;
}

}  // namespace nccl_ucx::ucx
