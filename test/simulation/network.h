// The links between two hosts. One seed decides every delay, so a run can be repeated exactly.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "oob/channel.h"
#include "simulation/timeline.h"
#include "unit/helpers.h"

namespace nccl_ucx::test::sim {

enum class Fabric { Tcp, Rc, Ud };

// Both ends of a socket or of a pair of queue pairs, as faults see them.
class Flow {
 public:
  Flow(int link, bool control, Clock::time_point now) : port(link), isControl(control), lastUse(now) {}
  virtual ~Flow() = default;

  // As a reset from the network, or RC's last retry. False if it is not connected.
  virtual bool breakOff() = 0;
  // Its link has been cut.
  virtual void onCut() = 0;

  const int port;
  const bool isControl;
  Clock::time_point lastUse;
  bool isForgotten = false;  // by a firewall, which drops its packets from then on
};

class Network {
 public:
  // Of the control sockets, where they have a network of their own.
  static constexpr int kControlPort = 99;
  enum class Cut { BothWays, FromFirst, FromSecond, LargePackets };

  Network(Dice& chance, Fabric kind, std::chrono::microseconds delay)
      : dice(chance), fabric(kind), roundTrip(delay), backsOff_(chance.flip()) {}

  // Faults. What a cut holds up goes on when it is mended, as a reliable transport sends it again.
  void cut(int port, Cut how = Cut::BothWays);
  void mend(int port) { cuts_.erase(port); }
  // These two spare the control sockets.
  bool breakEndpoint();
  void forgetEndpoint();
  void reset(int port);
  // Whichever port they take.
  void cutControlSockets() { cut(kControlPort); }
  void mendControlSockets() { mend(kControlPort); }
  void resetControlSockets();
  void forgetControlSockets();

  size_t bytesCarriedBy(int port) { return carried_[port]; }

  // For the flows.
  void add(const std::shared_ptr<Flow>& flow);
  // How long a packet takes. Mostly half the round trip, and now and then enough for much else to happen
  // first.
  Duration anyDelay();
  // Whether that many bytes get through from that host now.
  bool passes(Flow& flow, int from, size_t size);
  bool isCut(const Flow& flow) const;
  // The wait before a packet that has been held up that long is sent again.
  Duration retryAfter(Duration heldFor, bool isTcp) const;
  void count(int port, size_t bytes) { carried_[port] += bytes; }
  void mayRefuse() const;

  Dice& dice;
  const Fabric fabric;
  const std::chrono::microseconds roundTrip;
  Timeline timeline;
  size_t bytesPerSecond = 0;  // for each endpoint; 0 for no limit
  // A proxy on each host acknowledges all that the control sockets send, and takes every call.
  bool hasProxies = false;
  // A firewall forgets a socket that has been idle for this long.
  Duration idleLimit = Duration::max();
  bool rejectsCalls = false;
  // A NAT drops all but the first of a connection's sockets.
  bool dropsFurtherSockets = false;
  // A cut may then hold up what the sender has been told is complete.
  bool nicsMayDie = false;
  // Making or connecting an endpoint then fails now and then.
  bool refusesEndpoints = false;
  size_t puts = 0;
  size_t segmentAcks = 0;  // that the plugin has had TCP send
  // Sees each frame just before its reader does.
  std::function<void(const oob::Frame&)> onFrame;

 private:
  std::vector<std::shared_ptr<Flow>> flowsThat(const std::function<bool(const Flow&)>& fit);

  const bool backsOff_;
  std::map<int, Cut> cuts_;
  std::map<int, size_t> carried_;
  std::vector<std::weak_ptr<Flow>> flows_;
};

}  // namespace nccl_ucx::test::sim
