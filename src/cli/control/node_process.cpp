#include "cli/control/node_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "base/text.h"

namespace nccl_ucx::cli {
namespace {

struct Child {
  Child(pid_t process, FileDescriptor socket, std::chrono::seconds timeout)
      : pid(process), channel(std::move(socket), timeout) {}
  ~Child() {
    if (pid != 0) reap(pid);
  }

  pid_t pid;
  Channel channel;
};

Body describeEnd(int status) {
  if (WIFSIGNALED(status)) {
    return Failure{formatted("the process died (%s)%s", strsignal(WTERMSIG(status)),
                             WTERMSIG(status) == SIGKILL ? ", perhaps for want of memory" : "")};
  }
  if (WEXITSTATUS(status) != 0)
    return Failure{formatted("the process exited with status %d", WEXITSTATUS(status))};
  return Done{};
}

class Relay {
 public:
  Relay(Channel& coordinator, const NodeSetup& setup) : coordinator_(coordinator), setup_(setup) {}

  Goodbye serve() {
    for (auto deadline = Clock::now() + setup_.timeout;;) {
      while (const auto message = receiveMessage(coordinator_)) {
        if (const auto* goodbye = std::get_if<Goodbye>(&message->body)) return *goodbye;
        dispatch(*message);
        deadline = Clock::now() + setup_.timeout;
      }
      if (!setup_.remote) deadline = Clock::now() + std::chrono::hours(1);
      if (Clock::now() >= deadline)
        throw std::runtime_error(formatted("it was silent for %ld s", setup_.timeout.count()));

      for (auto child = children_.begin(); child != children_.end();) {
        child = forward(child->first, child->second) ? std::next(child) : children_.erase(child);
      }
      std::vector<int> descriptors{coordinator_.descriptor()};
      for (const auto& [id, child] : children_) descriptors.push_back(child.channel.descriptor());
      awaitInput(descriptors, deadline);
    }
  }

 private:
  void dispatch(const Message& message) {
    if (const auto* request = std::get_if<Start>(&message.body)) return start(message.agent, *request);
    // An agent that is not here has already been reported.
    const auto found = children_.find(message.agent);
    if (found == children_.end()) return;
    if (std::holds_alternative<Kill>(message.body)) {
      children_.erase(found);
    } else {
      sendMessage(found->second.channel, message);
    }
  }

  void start(int id, const Start& request) {
    const Candidate& candidate = setup_.candidates.at(request.candidate);
    auto [pid, socket] = forkConnected();
    if (pid == 0) {
      Channel channel(std::move(socket), setup_.timeout);
      runAgent(channel, candidate, request, setup_.replay);
    }
    children_.try_emplace(id, pid, std::move(socket), setup_.timeout);
  }

  // False once the agent has ended.
  bool forward(int id, Child& child) {
    try {
      while (auto message = receiveMessage(child.channel))
        sendMessage(coordinator_, {id, std::move(message->body)});
      return true;
    } catch (const std::runtime_error&) {
      sendMessage(coordinator_, {id, describeEnd(reap(std::exchange(child.pid, 0)))});
      return false;
    }
  }

  Channel& coordinator_;
  const NodeSetup& setup_;
  std::map<int, Child> children_;
};

}  // namespace

Hello describeNode(const NodeSetup& setup) {
  Hello hello = describeHost();
  hello.candidates = static_cast<int>(setup.candidates.size());
  hello.device = setup.device;
  return hello;
}

Goodbye serveNode(Channel& coordinator, const NodeSetup& setup) {
  try {
    return Relay(coordinator, setup).serve();
  } catch (const std::exception& error) {
    throw std::runtime_error(formatted("lost the process that leads the run: %s", error.what()));
  }
}

}  // namespace nccl_ucx::cli
