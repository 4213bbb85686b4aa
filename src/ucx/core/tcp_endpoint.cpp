#include "ucx/core/tcp_endpoint.h"

#include <algorithm>

#include "base/wire.h"

namespace nccl_ucx::ucx {

// Data that waits in socket buffers falls out of the cache before it is read, so puts stay within a window.
// It is worth 32 round trips, which keeps a link busy and is small only between two processes of one host.
TcpEndpoint::TcpEndpoint(Interface& interface, std::chrono::microseconds roundTrip, Observer& observer)
    : UctEndpoint(interface, 0, observer),
      pass_(interface.gate()),
      putWindow_(std::max<size_t>(512 << 10, 32 * roundTrip.count() * kTcpBytesPerMicrosecond)) {
  waiter_.func = onWritable;
  waiter_.endpoint = this;
  ++unconnected_;
}

TcpEndpoint::~TcpEndpoint() {
  observer_ = nullptr;
  if (!hasSocket_) --unconnected_;
  destroy();
}

std::string TcpEndpoint::address() const {
  WireWriter writer;
  writer(pass_.token(), UctEndpoint::address());
  return writer.bytes();
}

void TcpEndpoint::connect(const std::string& address) {
  Token token{};
  std::string ofUct;
  WireReader{address}(token, ofUct);
  pass_.dial(token, interface_.device().controlAddress.scope, [&] { UctEndpoint::connect(ofUct); });
}

// UCX refuses a waiter exactly when the kernel has taken all that was written, and makes no system call for
// it.
bool TcpEndpoint::isWritable() {
  if (blocked_ || failed_) return false;
  blocked_ = uct_ep_pending_add(handle_, &waiter_, 0) == UCS_OK;
  return !blocked_;
}

ucs_status_t TcpEndpoint::onWritable(uct_pending_req_t* waiter) {
  TcpEndpoint& self = *static_cast<Waiter*>(waiter)->endpoint;
  self.blocked_ = false;
  if (self.failed_) return UCS_OK;
  self.inKernel_ = self.tracked_;
  self.updateCompleted();
  self.observer_->onProgress();
  return UCS_OK;
}

// A writable endpoint lacks a resource only if UCX could not allocate a buffer.
bool TcpEndpoint::wasWritten(ucs_status_t status) {
  if (!std::exchange(hasSocket_, true)) --unconnected_;
  return isTaken(status == UCS_ERR_NO_RESOURCE ? UCS_ERR_NO_MEMORY : status);
}

bool TcpEndpoint::send(Bytes packet) {
  return isWritable() && wasWritten(sendShort(packet));
}

bool TcpEndpoint::sendTracked(Bytes head, Payload payload) {
  if (!isWritable()) return false;
  const std::array parts{iovOf({head}), iovOf(payload)};
  if (!wasWritten(payload.bytes.empty()
                      ? sendShort(head)
                      : uct_ep_am_short_iov(handle_, kActiveMessageId, parts.data(), parts.size()))) {
    return false;
  }
  ++tracked_;
  if (isWritable()) {
    inKernel_ = tracked_;
    updateCompleted();
  }
  return true;
}

bool TcpEndpoint::put(std::span<const Payload> parts, uint64_t address, uint64_t /*remoteKey*/) {
  if (unacknowledgedBytes_ > putWindow_ || putsPosted_ - putsAcknowledged_ == puts_.size() || !isWritable())
    return false;
  Put& put = puts_[putsPosted_++ % puts_.size()];
  put = {{onPutAcknowledged, 1, UCS_OK}, this, tracked_, 0};
  for (const Payload& part : parts) put.size += part.bytes.size();
  unacknowledgedBytes_ += put.size;
  std::array<uct_iov_t, kMaxPutParts> vector;
  std::ranges::transform(parts, vector.begin(), iovOf);
  return wasWritten(uct_ep_put_zcopy(handle_, vector.data(), parts.size(), address, UCT_INVALID_RKEY, &put));
}

void TcpEndpoint::onPutAcknowledged(uct_completion_t* put) {
  TcpEndpoint& self = *static_cast<Put*>(put)->endpoint;
  if (put->status != UCS_OK) return self.onError(put->status);
  self.unacknowledgedBytes_ -= static_cast<Put*>(put)->size;
  ++self.putsAcknowledged_;
  self.updateCompleted();
  self.observer_->onProgress();
}

void TcpEndpoint::updateCompleted() {
  completed_ =
      putsAcknowledged_ == putsPosted_ ? inKernel_ : puts_[putsAcknowledged_ % puts_.size()].trackedBefore;
}

}  // namespace nccl_ucx::ucx
