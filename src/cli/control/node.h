#pragma once

#include <map>
#include <memory>
#include <thread>

#include "cli/control/node_process.h"

namespace nccl_ucx::cli {

class Agent;

// The coordinator's view of a node. One thread at a time uses a node and its agents.
class Node {
 public:
  // Forks a node on this machine, so it must come before any remote one: those start threads.
  explicit Node(const NodeSetup& setup);
  Node(std::unique_ptr<Channel> channel, Hello hello, std::chrono::seconds timeout);
  ~Node();

  const Hello& hello() const { return hello_; }
  std::chrono::seconds timeout() const { return timeout_; }
  int descriptor() const { return channel_->descriptor(); }
  void send(const Message& message) { channel_->send(message); }
  // Hands what has arrived to the agents. Throws if the node is lost.
  void deliver();

  // What messages call it.
  std::string name;

 private:
  friend class Agent;

  void keepAlive(const std::stop_token& stop);

  std::unique_ptr<Channel> channel_;
  Hello hello_;
  std::chrono::seconds timeout_;
  pid_t pid_ = 0;
  int lastAgent_ = 0;
  std::map<int, Agent*> agents_;
  std::jthread pinger_;
};

}  // namespace nccl_ucx::cli
