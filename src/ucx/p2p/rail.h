#pragma once

#include <deque>

#include "ucx/p2p/path.h"

namespace nccl_ucx::ucx::p2p {

// The paths of one session between one of our ports and one of the peer's. Under failover they move to
// another link together.
//
// A bulk path carries data one way only. Nothing therefore queues behind bulk that goes the other way, and no
// packet comes back to a TCP sender that has exited, whose kernel would then drop what it has yet to deliver.
class Rail {
 public:
  Rail(PathContext& context, Path::Owner& owner, Peer& peer, std::vector<Link> links, uint8_t home,
       uint32_t group)
      : context_(context),
        owner_(owner),
        peer_(peer),
        position_{std::move(links), home},
        group_(group),
        meter_(peer.time, peer.settings.counters, local().isTcp()),
        control_(path(oob::PathRole::Control)) {}

  // The ports of its home.
  const oob::PortInfo& local() const { return position_.links[position_.home].local; }
  const oob::PortInfo& remote() const { return position_.links[position_.home].remote; }
  const Position& position() const { return position_; }
  LinkMeter& meter() { return meter_; }
  bool has(const oob::PathName& name) const {
    return name.localPort == local().index && name.remotePort == remote().index && name.group == group_;
  }

  // Every path is fenced before the peer hears of any.
  void moveTo(uint8_t link, uint32_t epoch) {
    for (Path& each : paths_) each.fence();
    meter_.dropSample();
    position_.current = link;
    position_.epoch = epoch;
    for (Path& each : paths_) each.reopen();
  }

  // Adds it, unused, if it is not there yet.
  Path& path(oob::PathRole role, uint8_t flow = 0, uint16_t index = 0) {
    const oob::PathName name{local().index, remote().index, role, flow, index, group_};
    for (Path& known : paths_) {
      if (known.name() == name) return known;
    }
    return paths_.emplace_back(context_, owner_, peer_, name, position_, meter_);
  }
  Path& control() const { return control_; }
  // On TCP, small messages go both ways on one socket, so that the kernel's acknowledgements ride on them.
  // They stay off the control path, where a CTS or a credit could come back to a sender that has exited.
  Path& small() { return local().isTcp() ? path(oob::PathRole::Small) : control_; }
  std::deque<Path>& paths() { return paths_; }
  const std::deque<Path>& paths() const { return paths_; }

  void acknowledge() {
    for (Path& each : paths_) each.acknowledge(control_);
  }

 private:
  PathContext& context_;
  Path::Owner& owner_;
  Peer& peer_;
  Position position_;
  const uint32_t group_;
  LinkMeter meter_;
  std::deque<Path> paths_;
  Path& control_;
};

}  // namespace nccl_ucx::ucx::p2p
