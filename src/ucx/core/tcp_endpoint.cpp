#include "ucx/core/tcp_endpoint.h"

#include <linux/tcp.h>

#include <algorithm>

#include "base/wire.h"

namespace nccl_ucx::ucx {

TcpEndpoint::TcpEndpoint(Interface& interface, Observer& observer)
    : UctEndpoint(interface, 0, observer), pass_(interface.gate()) {
  waiter_.func = onWritable;
  waiter_.endpoint = this;
  ++all_;
  ++unconnected_;
}

TcpEndpoint::~TcpEndpoint() {
  observer_ = nullptr;
  --all_;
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
  self.inKernel_ = self.written_;
  self.updateCompleted();
  self.observer_->onProgress();
  return UCS_OK;
}

// A writable endpoint lacks a resource only if UCX could not allocate a buffer.
bool TcpEndpoint::wasWritten(ucs_status_t status) {
  if (!std::exchange(hasSocket_, true)) --unconnected_;
  return isTaken(status == UCS_ERR_NO_RESOURCE ? UCS_ERR_NO_MEMORY : status);
}

bool TcpEndpoint::send(Bytes head, Bytes body, uint64_t mark) {
  if (!isWritable()) return false;
  const std::array parts{iovOf({head}), iovOf({body})};
  if (!wasWritten(uct_ep_am_short_iov(handle_, kActiveMessageId, parts.data(), parts.size()))) return false;
  if (mark <= written_) return true;
  written_ = mark;
  if (isWritable()) {
    inKernel_ = mark;
    updateCompleted();
  }
  return true;
}

bool TcpEndpoint::put(std::span<const Payload> parts, uint64_t address, uint64_t /*remoteKey*/) {
  if (putsPosted_ - putsAcknowledged_ == puts_.size() || !isWritable()) return false;
  Put& put = puts_[putsPosted_++ % puts_.size()];
  put = {{onPutAcknowledged, 1, UCS_OK}, this, written_};
  std::array<uct_iov_t, proto::kMaxPutParts> vector;
  std::ranges::transform(parts, vector.begin(), iovOf);
  return wasWritten(uct_ep_put_zcopy(handle_, vector.data(), parts.size(), address, UCT_INVALID_RKEY, &put));
}

void TcpEndpoint::onPutAcknowledged(uct_completion_t* put) {
  TcpEndpoint& self = *static_cast<Put*>(put)->endpoint;
  if (put->status != UCS_OK) return self.onError(put->status);
  ++self.putsAcknowledged_;
  self.updateCompleted();
  self.observer_->onProgress();
}

void TcpEndpoint::updateCompleted() {
  completed_ =
      putsAcknowledged_ == putsPosted_ ? inKernel_ : puts_[putsAcknowledged_ % puts_.size()].markBefore;
}

// The first call sends what is due, and the second has the kernel hold the next one back.
void TcpEndpoint::acknowledgeSegments() {
  for (const int atOnce : {1, 0})
    setsockopt(pass_.socket(), IPPROTO_TCP, TCP_QUICKACK, &atOnce, sizeof atOnce);
}

uint64_t TcpEndpoint::bytesReceived() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  pass_.withSocket([&](int socket) { getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size); });
  return info.tcpi_bytes_received;
}

telemetry::TcpCounts TcpEndpoint::takeCounts() {
  const telemetry::TcpCounts before = counted_;
  pass_.withSocket([&](int socket) { counted_ = telemetry::readSocket(socket); });
  return counted_ - before;
}

}  // namespace nccl_ucx::ucx
