#include "oob/control_socket.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

namespace nccl_ucx::oob {
namespace {

// Only a stranger is not trusted to read its answers.
constexpr size_t kMaxOutput = 1 << 20;

}  // namespace

ControlSocket::ControlSocket(const Address& peer, int epoll, std::chrono::seconds idleTime)
    : epoll_(epoll), dialled_(true) {
  socket_ =
      FileDescriptor::from([&] { return socket(peer.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); },
                           "cannot open a socket");
  sockaddr_storage address{};
  const socklen_t length = peer.to(address);
  if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 && errno != EINPROGRESS)
    lose(errno);
  configure(idleTime);
}

ControlSocket::ControlSocket(FileDescriptor accepted, int epoll, std::chrono::seconds idleTime)
    : epoll_(epoll), dialled_(false), socket_(std::move(accepted)) {
  configure(idleTime);
}

// A sandbox's kernel may lack any of the options, and none is needed. The keepalive stops firewalls from
// forgetting the socket, and notices when the host of a stopped peer goes.
void ControlSocket::configure(std::chrono::seconds idleTime) {
  const auto set = [&](int level, int name, int64_t value) {
    const auto number = static_cast<int>(value);
    setsockopt(socket_.get(), level, name, &number, sizeof number);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, idleTime.count());
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_KEEPCNT, idleTime.count() + 1);
  epoll_event event{awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN, {this}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, socket_.get(), &event) != 0)
    throw systemError("cannot watch a control socket");
}

void ControlSocket::send(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  output_ += encode(frame);
  write();
}

std::vector<Frame> ControlSocket::exchange() {
  const std::lock_guard lock(mutex_);
  std::vector<Frame> frames;
  read(frames);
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
    }
    if (output_.size() > kMaxOutput && !authenticated_)
      return lose({Loss::Kind::Refused, "it sends control messages but does not read the replies"});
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
  hasReceived_ = true;
  input_.append(chunk.data(), size);
  std::string_view rest = input_;
  try {
    while (std::optional<Frame> frame = takeFrame(rest)) frames.push_back(std::move(*frame));
  } catch (const Error& error) {
    return lose({Loss::Kind::Refused, error.what()});
  }
  input_.erase(0, input_.size() - rest.size());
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
    case EADDRNOTAVAIL:
    case ENOBUFS:
    case ENOMEM:
      return lose({Local, "this host has run out of TCP ports or socket memory (" + text + ")"});
    default:
      lose({code == ENETUNREACH ? NoRoute : Silent, "its host cannot be reached (" + text + ")"});
  }
}

void ControlSocket::lose(Loss loss) {
  if (loss_) return;
  loss_ = std::move(loss);
  // The poller finds lost sockets among the ready ones, and a socket that is shut down is ready.
  shutdown(socket_.get(), SHUT_RDWR);
}

void ControlSocket::hangUp() {
  const std::lock_guard lock(mutex_);
  lose({Loss::Kind::Closed, "the control socket was closed here"});
}

void ControlSocket::close() {
  hangUp();
  const std::lock_guard lock(mutex_);
  epoll_ctl(epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_ = {};
}

std::optional<Channel::Loss> ControlSocket::loss() const {
  const std::lock_guard lock(mutex_);
  return loss_;
}

// Where the kernel will not say, only a new socket shows that the host is there: it has connected.
bool ControlSocket::isAcknowledged() const {
  const std::lock_guard lock(mutex_);
  if (loss_ || connecting_ || !output_.empty()) return false;
  int queued = 0;
  return ioctl(socket_.get(), SIOCOUTQ, &queued) == 0 ? queued == 0 : !hasReceived_;
}

std::chrono::microseconds ControlSocket::roundTrip() const {
  const std::lock_guard lock(mutex_);
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::microseconds(info.tcpi_min_rtt == UINT32_MAX ? 0 : info.tcpi_min_rtt);
}

bool ControlSocket::mayBeDropped() const {
  const std::lock_guard lock(mutex_);
  return dialled_ && (connecting_ || output_.empty());
}

}  // namespace nccl_ucx::oob
