#include "cli/control/channel.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"

namespace nccl_ucx::cli {
namespace {

// Room for the handles of the most connections that one process opens.
constexpr size_t kMaxLineBytes = 32 << 20;

}  // namespace

Channel::Channel(FileDescriptor socket, std::chrono::seconds timeout) : socket_(std::move(socket)) {
  const timeval limit{timeout.count(), 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

bool Channel::send(const Json& value) noexcept {
  try {
    const std::string line = value.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    const std::lock_guard lock(sending_);
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) throw systemError("send");
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    return true;
  } catch (const std::exception&) {
    shutdown(socket_.get(), SHUT_RDWR);
    return false;
  }
}

std::optional<Json> Channel::receive() {
  size_t end = received_.find('\n');
  while (end == std::string::npos) {
    if (received_.size() > kMaxLineBytes) throw std::runtime_error("it sent an endless message");
    char chunk[65536];
    const ssize_t count = recv(socket_.get(), chunk, sizeof chunk, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    if (count <= 0) throw std::runtime_error("it closed the connection");
    received_.append(chunk, count);
    end = received_.find('\n', received_.size() - count);
  }
  Json value = Json::parse(std::string_view(received_).substr(0, end), nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) throw std::runtime_error("it does not speak nccl-ucx's protocol");
  received_.erase(0, end + 1);
  return std::make_optional(std::move(value));
}

void awaitInput(const std::vector<int>& descriptors, Clock::time_point deadline) {
  std::vector<pollfd> polled;
  polled.reserve(descriptors.size());
  for (const int descriptor : descriptors) polled.push_back({descriptor, POLLIN, 0});
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  poll(polled.data(), polled.size(), static_cast<int>(std::max<int64_t>(left.count(), 0)));
}

std::pair<pid_t, FileDescriptor> forkConnected() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw systemError("socketpair");

  const pid_t child = fork();
  if (child < 0) throw systemError("fork");
  // Owned only now, since a fork closes every FileDescriptor in the child.
  const int own = child == 0 ? 1 : 0;
  close(ends[1 - own]);
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return {child, FileDescriptor::from([&] { return ends[own]; })};
}

int reap(pid_t child) {
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace nccl_ucx::cli
