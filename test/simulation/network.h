// Two hosts' network in virtual time. One seed decides every delay, so a run can be repeated exactly.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "oob/channel.h"
#include "ucx/core/transport.h"
#include "unit/helpers.h"

namespace nccl_ucx::test::sim {

using namespace std::chrono_literals;

enum class Fabric { Tcp, Rc, Ud };

class Timeline final : public TimeSource {
 public:
  Clock::time_point now() const override { return now_; }
  Clock::time_point coarseNow() const override { return now_; }
  void after(Clock::duration delay, std::function<void()> event) {
    events_.emplace(now_ + delay, std::move(event));
  }
  void runNext() {
    const auto next = events_.extract(events_.begin());
    now_ = next.key();
    next.mapped()();
  }

 private:
  Clock::time_point now_ = Clock::time_point() + 1h;
  std::multimap<Clock::time_point, std::function<void()>> events_;
};

class Network;
class SimEndpoint;
class SimChannel;

// One host's side of the network.
class Node final : public ucx::Transport, public oob::Dialer {
 public:
  Node(Network& network, int index) : network_(network), index_(index) {}

  ucx::EndpointHandle openEndpoint(const oob::PathName& path, std::chrono::microseconds roundTrip,
                                   ucx::Endpoint::Observer& observer) override;
  bool hasCarrier(int /*port*/) const override { return true; }
  std::shared_ptr<oob::Channel> dial(const oob::Address& peer) override;
  std::shared_ptr<oob::Channel> redial(const oob::Address& peer) override { return dial(peer); }

  std::function<void(Bytes)> onPacket;
  std::function<void(const oob::Frame&, const std::shared_ptr<oob::Channel>&)> onFrame;
  // After each of those, and after each completion or error.
  std::function<void()> onEvent;
  // Sees each put before it lands.
  std::function<void(const std::byte* target, size_t size)> onPut;

  bool stopped = false;  // its kernel and NIC go on
  bool exited = false;

 private:
  Network& network_;
  const int index_;
};

class Network {
 public:
  Network(Dice& dice, Fabric fabric);
  ~Network();

  Timeline& timeline() { return timeline_; }
  Node& node(int index) { return nodes_[index]; }
  Fabric fabric() const { return fabric_; }
  std::chrono::microseconds roundTrip;
  std::chrono::seconds controlTimeout{};
  // As over TCP: a control socket takes the port that its address names, and shares its fate.
  bool controlUsesPorts = false;
  // A cut may then hold up what the sender has been told is complete.
  bool nicsMayDie = false;
  // Making or connecting an endpoint then fails now and then.
  bool refusesEndpoints = false;
  // Sees each frame just before its reader does.
  std::function<void(const oob::Frame&)> onFrame;

  // Faults. What a cut holds up goes on when it is mended, as a reliable transport sends it again.
  enum class Cut { BothWays, FromFirst, FromSecond, LargePackets };
  void cut(int port, Cut how = Cut::BothWays);
  void mend(int port) {
    cutPorts_.erase(port);
    ++mends_[port];
  }
  // Breaks one connected endpoint, as a reset or RC's last retry does. False if there is none.
  bool breakEndpoint();
  // Breaks all that use the port, control sockets too.
  void reset(int port);
  void resetControlSockets();
  void cutControlSockets();
  void mendControlSockets() { controlCutSince_.reset(); }
  // Call it once the host's endpoints are closed.
  void exit(int node);

  size_t openEndpoints() const { return endpoints_.size(); }
  size_t bytesCarriedBy(int port) { return carried_[port]; }

 private:
  friend class Node;
  friend class SimEndpoint;
  friend class SimChannel;

  Clock::duration anyDelay();
  void mayRefuse();
  bool blocks(int port, int fromNode, size_t size) const;
  void loseControlSockets(oob::Channel::Loss::Kind kind);
  void loseControlSocketsOn(int port, oob::Channel::Loss::Kind kind);

  Dice& dice_;
  const Fabric fabric_;
  Timeline timeline_;
  std::deque<Node> nodes_;
  std::map<int, Cut> cutPorts_;
  std::map<int, unsigned> mends_;
  std::map<int, size_t> carried_;
  std::optional<Clock::time_point> controlCutSince_;
  std::map<uint32_t, SimEndpoint*> endpoints_;
  uint32_t lastEndpoint_ = 0;
  std::vector<std::weak_ptr<SimChannel>> channels_;
};

// For a channel that a node has dialled.
std::shared_ptr<oob::Channel> otherEndOf(const std::shared_ptr<oob::Channel>& channel);

}  // namespace nccl_ucx::test::sim
