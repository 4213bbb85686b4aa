// The card is a process of its own, so that it works on while its clients are stopped.
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "card.h"

using namespace nccl_ucx::test::connectx;

namespace {

constexpr const char* kUsage =
    R"(Usage: connectx-card run COMMAND...    serves until COMMAND ends, and exits as it does
       connectx-card packets ADAPTER   prints how many packets mlx5_ADAPTER has sent
Use it through with-connectx.
)";

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

class Server {
 public:
  Server() {
    checked(bind(listener_, reinterpret_cast<const sockaddr*>(&kCardAddress), sizeof kCardAddress), "bind");
    checked(listen(listener_, 128), "listen");
    watch(listener_);
  }

  // Nothing signals a doorbell, so the card polls: less often the longer it has been idle.
  void step() {
    if (card_.step()) lastBusy_ = Clock::now();
    const timespec rest{0, std::clamp<Clock::duration>((Clock::now() - lastBusy_) / 8, 20us, 1ms).count()};
    fd_set readable{};
    FD_SET(poller_, &readable);
    if (pselect(poller_ + 1, &readable, nullptr, nullptr, &rest, nullptr) <= 0) return;
    std::array<epoll_event, 16> events{};
    for (int i = epoll_wait(poller_, events.data(), events.size(), 0) - 1; i >= 0; --i)
      events[i].data.fd == listener_ ? admit() : serve(events[i].data.fd);
    lastBusy_ = Clock::now();
  }

 private:
  void watch(int socket) const {
    epoll_event event{EPOLLIN, {.fd = socket}};
    checked(epoll_ctl(poller_, EPOLL_CTL_ADD, socket, &event), "epoll_ctl");
  }

  void admit() {
    const int socket = checked(accept(listener_, nullptr, nullptr), "accept");
    ucred peer{};
    socklen_t size = sizeof peer;
    checked(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "getsockopt");
    clients_[socket].pid = peer.pid;
    watch(socket);
  }

  void serve(int socket) {
    Client& client = clients_.at(socket);
    try {
      if (Call call{}; recv(socket, &call, sizeof call, 0) == sizeof call) {
        const uint32_t answer = card_.answer(client, call);
        if (send(socket, &answer, sizeof answer, 0) > 0) return;
      }
    } catch (const std::system_error&) {
      // It was killed in the middle of its call.
    }
    card_.forget(client);
    for (const int descriptor : {client.memory, client.eventPipe, socket}) close(descriptor);
    clients_.erase(socket);
  }

  const int listener_ = checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket");
  const int poller_ = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  std::map<int, Client> clients_;
  Card card_;
  Clock::time_point lastBusy_;
};

int run(char** command) {
  Server server;
  const pid_t child = checked(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    checked(execvp(command[0], command), command[0]);
  }
  std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1000);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    for (int i = 0; i < 16; ++i) server.step();
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view verb = argc >= 3 ? argv[1] : "";
  if (verb == "run") return run(argv + 2);
  if (verb != "packets") return std::fputs(kUsage, stderr), 2;
  std::printf("%u\n",
              askCard(connectToCard(), {Command::CountPackets, static_cast<uint32_t>(std::stoul(argv[2]))}));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "connectx: %s\n", error.what());
  return 125;
}
