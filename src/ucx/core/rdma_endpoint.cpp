#include "ucx/core/rdma_endpoint.h"

namespace nccl_ucx::ucx {

RdmaEndpoint::RdmaEndpoint(Interface& interface, unsigned pathIndex, Observer& observer, Cancelled& cancelled)
    : UctEndpoint(interface, pathIndex, observer),
      cancelled_(cancelled),
      largestShort_(interface.attributes().cap.am.max_short),
      largestHeader_(interface.attributes().cap.am.max_hdr) {}

RdmaEndpoint::~RdmaEndpoint() {
  destroy();
}

bool RdmaEndpoint::send(Bytes packet) {
  if (failed_) return false;
  if (packet.size() <= largestShort_) return isTaken(sendShort(packet));
  const auto pack = [](void* target, void* source) {
    const Bytes& bytes = *static_cast<Bytes*>(source);
    copyBytes(bytes, static_cast<std::byte*>(target));
    return bytes.size();
  };
  const ssize_t result = uct_ep_am_bcopy(handle_, kActiveMessageId, pack, &packet, 0);
  return result >= 0 || isTaken(static_cast<ucs_status_t>(result));
}

// Only a zero-copy send has a completion. That of a put would not cover the completion message behind it.
bool RdmaEndpoint::sendTracked(Bytes head, Payload payload) {
  if (failed_ || tracked_ - completed_ == completions_.size()) return false;
  Completion& completion = completions_[tracked_ % completions_.size()];
  completion = {{onCompleted, 1, UCS_OK}, this};
  // A tiny payload rides in the header, which spares the NIC a read across PCIe.
  std::array<std::byte, 128> joined;
  if (!payload.bytes.empty() &&
      head.size() + payload.bytes.size() <= std::min(joined.size(), largestHeader_)) {
    head = {joined.data(), copyBytes(std::exchange(payload.bytes, {}), copyBytes(head, joined.data()))};
  }
  const uct_iov_t part = iovOf(payload);
  const ucs_status_t status = uct_ep_am_zcopy(handle_, kActiveMessageId, head.data(), head.size(), &part,
                                              payload.bytes.empty() ? 0 : 1, 0, &completion);
  if (!isTaken(status)) return false;
  ++tracked_;
  if (status == UCS_OK) ++completed_;
  return true;
}

// No fence follows: RC keeps a send behind a put by itself, and a fence would slow the next put.
bool RdmaEndpoint::put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) {
  const uct_iov_t part = iovOf(parts.front());
  return !failed_ && isTaken(uct_ep_put_zcopy(handle_, &part, 1, address, remoteKey, nullptr));
}

void RdmaEndpoint::onCompleted(uct_completion_t* completion) {
  RdmaEndpoint& self = *static_cast<Completion*>(completion)->endpoint;
  if (completion->status != UCS_OK) return self.onError(completion->status);
  if (self.failed_ || !self.observer_) return;
  ++self.completed_;
  self.observer_->onProgress();
}

// Cancelling stops the queue pair, but only if it has sends under way. Otherwise destroying it does.
void RdmaEndpoint::close() noexcept {
  observer_ = nullptr;
  std::unique_ptr<RdmaEndpoint> self(this);
  if (!handle_ || !interface_.device().canPut) return;
  if (uct_ep_flush(handle_, UCT_FLUSH_FLAG_CANCEL, &cancellation_) != UCS_INPROGRESS) return;
  try {
    cancelled_.push_back(std::move(self));
  } catch (const std::bad_alloc&) {
    // It is destroyed at once instead.
  }
}

}  // namespace nccl_ucx::ucx
