#pragma once

#include <functional>
#include <map>
#include <memory>
#include <thread>

#include "cli/control/node_process.h"

namespace nccl_ucx::cli {

// The coordinator's view of a node. One thread at a time uses a node and its agents.
class Node {
 public:
  // Forks a node on this machine, so it must come before any remote one: those start threads.
  explicit Node(const NodeSetup& setup);
  Node(Peer peer, std::chrono::seconds timeout);
  ~Node();

  const Hello& hello() const { return hello_; }
  std::chrono::seconds timeout() const { return timeout_; }
  int descriptor() const { return channel_->descriptor(); }
  void send(const Message& message) { sendMessage(*channel_, message); }
  // Returns the id of a new agent, whose messages go to `take` until it is removed.
  int addAgent(std::function<void(Body)> take);
  void removeAgent(int id) { agents_.erase(id); }
  // Hands what has arrived to the agents. Throws if the node is lost.
  void deliver();

  // What messages call it.
  std::string name;

 private:
  void keepAlive(const std::stop_token& stop);

  std::unique_ptr<Channel> channel_;
  Hello hello_;
  std::chrono::seconds timeout_;
  pid_t pid_ = 0;
  int lastAgent_ = 0;
  std::map<int, std::function<void(Body)>> agents_;
  std::jthread pinger_;
};

}  // namespace nccl_ucx::cli
