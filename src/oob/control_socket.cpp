#include "oob/control_socket.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace nccl_ucx::oob {
namespace {

// Further connect requests are held back: if they filled a stopped peer's window, the socket would time out.
constexpr unsigned kMaxUnanswered = 32;
constexpr uint8_t kSynSent = 2;  // a tcpi_state
// A real peer reads its answers; only an intruder can let this much pile up.
constexpr size_t kMaxOutput = 1 << 20;

void setOption(int socket, int level, int name, int64_t value) {
  const int number = static_cast<int>(std::min<int64_t>(value, INT32_MAX));
  if (setsockopt(socket, level, name, &number, sizeof number) != 0)
    throw systemError("cannot set up a control socket");
}

// All zeros for a closed socket.
tcp_info infoOf(const FileDescriptor& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

ControlSocket::ControlSocket(const Address& peer, int epoll, std::chrono::seconds timeout)
    : peer_(peer),
      epoll_(epoll),
      timeout_(timeout),
      authenticated_(true),
      connecting_(true),
      awaitsRoom_(true) {
  socket_ =
      FileDescriptor::from([&] { return socket(peer.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); },
                           "cannot open a socket");
  configure();
  sockaddr_storage address{};
  const socklen_t length = peer.to(address);
  if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 && errno != EINPROGRESS) {
    lose(errno);
  }
}

ControlSocket::ControlSocket(FileDescriptor accepted, const Address& peer, int epoll,
                             std::chrono::seconds timeout)
    : peer_(peer), epoll_(epoll), timeout_(timeout), socket_(std::move(accepted)) {
  configure();
}

void ControlSocket::configure() {
  const int socket = socket_.get();
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::clamp<int64_t>(timeout_.count() / 3, 1, 600));
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, timeout_.count() < 10 ? 1 : 2);
  setOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_.count() * 1000);
  epoll_event event{awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN, {this}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event) != 0)
    throw systemError("cannot watch a control socket");
}

void ControlSocket::send(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  if (std::holds_alternative<Connect>(frame)) {
    heldRequests_.push_back(encode(frame));
    releaseRequests();
  } else {
    enqueue(encode(frame));
  }
  write();
}

void ControlSocket::enqueue(const std::string& bytes) {
  output_ += bytes;
  sentBytes_ += bytes.size();
}

void ControlSocket::releaseRequests() {
  for (; !heldRequests_.empty() && unansweredRequests_ < kMaxUnanswered; ++unansweredRequests_) {
    enqueue(heldRequests_.front());
    heldRequests_.pop_front();
  }
}

std::vector<Frame> ControlSocket::exchange() {
  const std::lock_guard lock(mutex_);
  std::vector<Frame> frames;
  read(frames);
  releaseRequests();
  write();
  return frames;
}

void ControlSocket::write() {
  if (loss_) return output_.clear();
  if (!output_.empty()) {
    const ssize_t written = ::send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
    if (written < 0 && errno != EAGAIN) {
      if (connecting_) return lose(errno);
      // `read` reports it, after the frames that came before the break. The kernel tells it only once.
      if (!writeError_) writeError_ = errno;
    }
    if (written > 0) {
      output_.erase(0, written);
      writeError_.reset();
      connecting_ = false;
      awaitsAcknowledgement_ = true;
    }
    if (output_.size() > kMaxOutput)
      return lose({Loss::Kind::Garbled, "it sends control messages but does not read the replies"});
  }
  if (awaitsRoom_ == !output_.empty()) return;
  awaitsRoom_ = !awaitsRoom_;
  epoll_event event{awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN, {this}};
  epoll_ctl(epoll_, EPOLL_CTL_MOD, socket_.get(), &event);
}

void ControlSocket::read(std::vector<Frame>& frames) {
  if (loss_) return;
  std::array<char, 2 * kMaxFrameSize> chunk;
  const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (size == 0) return lose(writeError_.value_or(ECONNRESET));
  if (size < 0) return errno == EAGAIN ? void() : lose(errno);
  input_.append(chunk.data(), size);
  std::string_view rest = input_;
  try {
    while (std::optional<Frame> frame = takeFrame(rest)) {
      const bool answers = std::holds_alternative<Accept>(*frame) || std::holds_alternative<Refuse>(*frame);
      if (answers && unansweredRequests_ > 0) --unansweredRequests_;
      frames.push_back(std::move(*frame));
    }
  } catch (const Error& error) {
    return lose({Loss::Kind::Garbled, error.what()});
  }
  input_.erase(0, input_.size() - rest.size());
}

// The kernel counts its timeout anew from each unacknowledged write, however long the silence before it.
void ControlSocket::checkTime(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (loss_ || !(connecting_ || awaitsAcknowledgement_)) return;
  const tcp_info info = infoOf(socket_);
  if (info.tcpi_state == kSynSent) {
    if (now - created_ > timeout_) lose(ETIMEDOUT);
  } else if (info.tcpi_unacked == 0 && info.tcpi_probes == 0) {
    awaitsAcknowledgement_ = false;
  } else if (std::chrono::milliseconds(info.tcpi_last_ack_recv) > timeout_) {
    lose(ETIMEDOUT);
  }
}

void ControlSocket::lose(int code) {
  using enum Loss::Kind;
  const std::string text = std::generic_category().message(code);
  switch (code) {
    case ECONNRESET:
    case EPIPE:
      return lose({Closed, "its process has ended"});
    case ECONNREFUSED:
      return lose({Refused,
                   "nothing listens there: its process has ended, the handle is stale, or a firewall rejects "
                   "that port"});
    case ETIMEDOUT:
      if (Clock::now() - created_ < timeout_) break;  // the kernel has given up by a limit of its own
      return lose({Silent, formatted("its host has not answered for %ld s (NCCL_NET_UCX_PEER_TIMEOUT)",
                                     static_cast<long>(timeout_.count()))});
    case EADDRNOTAVAIL:
    case ENOBUFS:
    case ENOMEM:
      return lose({Local, "this host has run out of TCP ports or socket memory (" + text + ")"});
    default:
      break;
  }
  lose({Silent, "its host cannot be reached (" + text + ")"});
}

void ControlSocket::lose(Loss loss) {
  if (loss_) return;
  loss_ = std::move(loss);
  // The poller finds lost sockets among the ready ones, and a socket that is shut down is ready.
  shutdown(socket_.get(), SHUT_RDWR);
}

void ControlSocket::close() {
  const std::lock_guard lock(mutex_);
  if (!loss_) loss_ = {Loss::Kind::Closed, "the control socket was closed here"};
  epoll_ctl(epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_ = {};
}

std::optional<Channel::Loss> ControlSocket::loss() const {
  const std::lock_guard lock(mutex_);
  return loss_;
}

bool ControlSocket::isAcknowledged() const {
  const std::lock_guard lock(mutex_);
  if (loss_ || connecting_ || !output_.empty()) return false;
  const tcp_info info = infoOf(socket_);
  return info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0;
}

uint64_t ControlSocket::sentBytes() const {
  const std::lock_guard lock(mutex_);
  return sentBytes_;
}

uint64_t ControlSocket::acknowledgedBytes() const {
  const std::lock_guard lock(mutex_);
  int queued = 0;
  if (loss_ || connecting_ || ioctl(socket_.get(), SIOCOUTQ, &queued) != 0) return 0;
  return sentBytes_ - output_.size() - queued;
}

std::chrono::microseconds ControlSocket::roundTrip() const {
  const std::lock_guard lock(mutex_);
  const uint32_t least = infoOf(socket_).tcpi_min_rtt;
  return std::chrono::microseconds(least == UINT32_MAX ? 0 : least);
}

bool ControlSocket::hasOutput() const {
  const std::lock_guard lock(mutex_);
  return !output_.empty();
}

}  // namespace nccl_ucx::oob
