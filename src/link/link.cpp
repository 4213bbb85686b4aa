#include "link/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace nccl_ucx::link {
namespace {

constexpr unsigned kMaxUnanswered = 32;
// A real peer reads its answers; only a stranger can let this much pile up.
constexpr size_t kMaxOutput = 1 << 20;

void setOption(int socket, int level, int name, int64_t value) {
  const int number = static_cast<int>(std::min<int64_t>(value, INT32_MAX));
  if (setsockopt(socket, level, name, &number, sizeof number) != 0) throw systemError("cannot set up a link");
}

}  // namespace

Link::Link(const Address& peer, int poller, std::chrono::seconds timeout)
    : peer_(peer), poller_(poller), timeout_(timeout), connecting_(true), awaitsRoom_(true) {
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

Link::Link(FileDescriptor accepted, const Address& peer, int poller, std::chrono::seconds timeout)
    : peer_(peer), poller_(poller), timeout_(timeout), socket_(std::move(accepted)) {
  configure();
}

void Link::configure() {
  const int socket = socket_.get();
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::clamp<int64_t>(timeout_.count() / 3, 1, 600));
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, timeout_.count() < 10 ? 1 : 2);
  setOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_.count() * 1000);
  epoll_event event{awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN, {this}};
  if (epoll_ctl(poller_, EPOLL_CTL_ADD, socket, &event) != 0) throw systemError("cannot watch a link");
}

void Link::send(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  output_ += encode(frame);
  write();
}

void Link::ask(const Connect& frame) {
  const std::lock_guard lock(mutex_);
  questions_.push_back(encode(frame));
  admitQuestions();
  write();
}

unsigned Link::ping(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (!pinging_ && now - lastPing_ >= std::chrono::seconds(1)) {
    pinging_ = true;
    lastPing_ = now;
    output_ += encode(Ping{});
    write();
  }
  return pingsAnswered_;
}

Clock::duration Link::silence(Clock::time_point now) const {
  const std::lock_guard lock(mutex_);
  return pinging_ ? now - lastPing_ : Clock::duration::zero();
}

void Link::onPing(const Ping& ping) {
  if (!ping.isAnswer) {
    output_ += encode(Ping{.isAnswer = true});
  } else if (std::exchange(pinging_, false)) {
    ++pingsAnswered_;
  }
}

void Link::admitQuestions() {
  for (; !questions_.empty() && unanswered_ < kMaxUnanswered; ++unanswered_) {
    output_ += questions_.front();
    questions_.pop_front();
  }
}

std::vector<Frame> Link::exchange() {
  const std::lock_guard lock(mutex_);
  std::vector<Frame> frames;
  read(frames);
  admitQuestions();
  write();
  return frames;
}

void Link::write() {
  if (loss_) return output_.clear();
  if (!output_.empty()) {
    const ssize_t written = ::send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
    // A broken connection is left for `read` to find, after the frames that came before the break.
    if (written < 0 && errno != EAGAIN && connecting_) return lose(errno);
    if (written > 0) {
      output_.erase(0, written);
      connecting_ = false;
      awaitsAcknowledgement_ = true;
    }
    if (output_.size() > kMaxOutput) return lose({"it does not read what it asked for"});
  }
  if (awaitsRoom_ == !output_.empty()) return;
  awaitsRoom_ = !awaitsRoom_;
  epoll_event event{awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN, {this}};
  epoll_ctl(poller_, EPOLL_CTL_MOD, socket_.get(), &event);
}

void Link::read(std::vector<Frame>& frames) {
  if (loss_) return;
  std::array<char, 2 * kMaxFrameSize> chunk;
  const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (size == 0) return lose({"its process has ended", true});
  if (size < 0) return errno == EAGAIN ? void() : lose(errno);
  input_.append(chunk.data(), size);
  std::string_view rest = input_;
  try {
    while (std::optional<Frame> frame = takeFrame(rest)) {
      const bool answers = std::holds_alternative<Welcome>(*frame) ||
                           std::holds_alternative<Refuse>(*frame) || std::holds_alternative<Redirect>(*frame);
      if (answers && unanswered_ > 0) --unanswered_;
      if (const Ping* ping = std::get_if<Ping>(&*frame)) onPing(*ping);
      frames.push_back(std::move(*frame));
    }
  } catch (const Error& error) {
    return lose({error.what()});
  }
  input_.erase(0, input_.size() - rest.size());
}

// The kernel counts its timeout anew from each unacknowledged write, however long the silence before it.
void Link::checkTime(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (loss_ || !(connecting_ || awaitsAcknowledgement_)) return;
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
  if (info.tcpi_state == TCP_SYN_SENT) {
    if (now - born_ > timeout_) lose(ETIMEDOUT);
  } else if (info.tcpi_unacked == 0 && info.tcpi_probes == 0) {
    awaitsAcknowledgement_ = false;
  } else if (std::chrono::milliseconds(info.tcpi_last_ack_recv) > timeout_) {
    lose(ETIMEDOUT);
  }
}

void Link::lose(int code) {
  if (code == ECONNRESET || code == EPIPE) return lose({"its process has ended", true});
  if (code == ECONNREFUSED) {
    return lose({"nothing listens there: its process has ended, or the handle is stale"});
  }
  if (code == ETIMEDOUT) {
    return lose({formatted("its host has not answered for %ld s (NCCL_NET_UCX_PEER_TIMEOUT)",
                           static_cast<long>(timeout_.count()))});
  }
  lose({"its host cannot be reached (" + std::generic_category().message(code) + ")"});
}

void Link::lose(Loss loss) {
  if (loss_) return;
  loss_ = std::move(loss);
  // The switchboard finds lost links among the ready ones, and a socket that is shut down is ready.
  shutdown(socket_.get(), SHUT_RDWR);
}

void Link::hangUp() {
  const std::lock_guard lock(mutex_);
  if (!loss_) loss_ = {"the link was closed here"};
  epoll_ctl(poller_, EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_ = {};
}

std::optional<Link::Loss> Link::loss() const {
  const std::lock_guard lock(mutex_);
  return loss_;
}

bool Link::hasOutput() const {
  const std::lock_guard lock(mutex_);
  return !output_.empty();
}

}  // namespace nccl_ucx::link
