#include "cli/control/node.h"

#include <unistd.h>

#include <condition_variable>

#include "cli/host/console.h"

namespace nccl_ucx::cli {

Node::Node(const NodeSetup& setup) : hello_(describeNode(setup)), timeout_(setup.timeout) {
  name = hello_.host;
  auto [pid, socket] = forkConnected();
  channel_ = std::make_unique<Channel>(std::move(socket), timeout_);
  pid_ = pid;
  if (pid != 0) return;
  try {
    serveNode(*channel_, setup);
  } catch (const std::exception&) {
    _exit(kFailed);
  }
  _exit(kPassed);
}

Node::Node(Peer peer, std::chrono::seconds timeout)
    : name(peer.hello.host),
      channel_(std::move(peer.channel)),
      hello_(std::move(peer.hello)),
      timeout_(timeout),
      pinger_([this](const std::stop_token& stop) { keepAlive(stop); }) {}

Node::~Node() {
  pinger_ = {};
  send({0, Goodbye{std::uncaught_exceptions() > 0 || !console::errors().empty()}});
  // Closing with input unread resets the connection, which can destroy the goodbye. A local node also uses
  // this moment to reap its agents.
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  try {
    while (Clock::now() < deadline) {
      if (!channel_->receive()) awaitInput({descriptor()}, deadline);
    }
  } catch (const std::exception&) {
    // The node has closed its end.
  }
  if (pid_ != 0) reap(pid_);
}

int Node::addAgent(std::function<void(Body)> take) {
  agents_[++lastAgent_] = std::move(take);
  return lastAgent_;
}

void Node::deliver() {
  try {
    while (auto message = receiveMessage(*channel_)) {
      const auto found = agents_.find(message->agent);
      if (found != agents_.end()) found->second(std::move(message->body));
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("lost " + name + ": " + error.what());
  }
}

void Node::keepAlive(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  do {
    send({0, Ping{}});
  } while (
      !sleeper.wait_for(lock, stop, std::chrono::milliseconds(500), [&] { return stop.stop_requested(); }));
}

}  // namespace nccl_ucx::cli
