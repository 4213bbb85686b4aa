#pragma once

#include <deque>

#include "cli/control/node.h"

namespace nccl_ucx::cli {

// The agents stopped making progress, or one lost its peer though the peer did not fail.
struct NetworkFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The coordinator's view of an agent. Destroying it kills the process, if that still runs.
class Agent {
 public:
  // The first reply is Loaded.
  Agent(Node& node, Start start, bool verbose);
  ~Agent();
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  const Node& node() const { return node_; }
  const std::vector<InitFinding>& findings() const { return findings_; }

  void ask(Body request) { node_.send({id_, std::move(request)}); }

  // The next reply of each agent. Throws with the first cause if one fails, or once none has made progress
  // for their timeout. `activity` completes "while ...".
  template <class Reply>
  static std::vector<Reply> replies(const std::vector<Agent*>& agents, const std::string& activity) {
    await(agents, activity);
    std::vector<Reply> replies;
    for (Agent* agent : agents) {
      auto* reply = std::get_if<Reply>(&agent->inbox_.front());
      if (!reply)
        throw std::runtime_error(agent->explain(agent->name, "the process ended too soon", activity));
      replies.push_back(std::move(*reply));
      agent->inbox_.pop_front();
    }
    return replies;
  }

  template <class Reply>
  static std::vector<Reply> askAll(const std::vector<Agent*>& agents, const Body& request,
                                   const std::string& activity) {
    for (Agent* agent : agents) agent->ask(request);
    return replies<Reply>(agents, activity);
  }

  // With `requestFor(index)` for each. A thread of its own sends them: many long requests and replies would
  // otherwise fill the channel both ways, with both ends waiting to write.
  template <class Reply, class Requests>
  static std::vector<Reply> askEach(const std::vector<Agent*>& agents, const Requests& requestFor,
                                    const std::string& activity) {
    std::vector<Body> requests;
    requests.reserve(agents.size());
    for (size_t i = 0; i < agents.size(); ++i) requests.emplace_back(requestFor(i));
    const std::jthread asker([&](const std::stop_token& stop) {
      for (size_t i = 0; i < agents.size() && !stop.stop_requested(); ++i)
        agents[i]->ask(std::move(requests[i]));
    });
    return replies<Reply>(agents, activity);
  }

  // What messages call it.
  std::string name;
  std::chrono::seconds timeout;  // at first, its node's

 private:
  static void await(const std::vector<Agent*>& agents, const std::string& activity);
  void take(Body message);
  std::string explain(const std::string& who, const std::string& cause, const std::string& activity);

  Node& node_;
  int id_;
  Clock::time_point lastProgress_;
  std::deque<Body> inbox_;
  std::vector<std::string> warnings_;  // not yet shown
  std::vector<InitFinding> findings_;
};

// One of a plugin's devices, or several to be fused.
struct DeviceChoice {
  std::vector<int> members;
  Device device;
};

// What --device names, such as 0, eth0 or eth0+eth1, or else the first device. Throws with the choices.
DeviceChoice chooseDevice(const std::vector<Device>& devices, const std::string& wanted,
                          const std::string& where);

// The index to give the plugin, after having the agents fuse the members if there are several.
int prepareDevice(const std::vector<Agent*>& agents, const DeviceChoice& choice);

}  // namespace nccl_ucx::cli
