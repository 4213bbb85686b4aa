#pragma once

#include <deque>

#include "proto/path/link_meter.h"
#include "proto/path/path.h"

namespace nccl_ucx::proto {

// The paths of one session between one of our ports and one of the peer's. Under failover they move to
// another link together.
//
// Over TCP the peer writes nothing on a path that carries our messages. A packet that came to a sender which
// has exited would make its kernel drop what it has yet to deliver.
class Rail {
 public:
  Rail(PathContext& context, std::vector<Link> links, uint8_t home, uint32_t group);

  // The ports of its home.
  const oob::PortInfo& local() const { return position_.links[position_.home].local; }
  const oob::PortInfo& remote() const { return position_.links[position_.home].remote; }
  bool isTcp() const { return isTcp_; }
  const Position& position() const { return position_; }
  LinkMeter& meter() { return meter_; }
  bool has(const oob::PathName& name) const {
    return name.localPort == local().index && name.remotePort == remote().index && name.group == group_;
  }

  Pace& pace() { return pace_; }
  // At each tick: opens the paths that its pace would try.
  void widen();

  // Every path is fenced before the peer hears of any.
  void moveTo(uint8_t link, uint64_t epoch);

  // Adds it, unused, if it is not there yet.
  Path& path(const oob::PathName& name);
  Path& path(oob::PathRole role, uint8_t flow = 0) {
    return path({local().index, remote().index, role, flow, 0, 0, group_});
  }
  Path& control() const { return control_; }
  // Opens the paths that a connection on that flow sends by. Throws as Path::open does.
  void openFlow(uint8_t flow);
  // For a flow that is open: the path for messages that are not worth cutting, and those to stripe over.
  Path& bulk(uint8_t flow) const { return *flows_[flow].first; }
  const std::vector<Path*>& parallel(uint8_t flow);
  std::deque<Path>& paths() { return paths_; }
  const std::deque<Path>& paths() const { return paths_; }

  // As in Path.
  void acknowledge(Path& carrier, bool inFull = false) {
    for (Path& each : paths_) each.acknowledge(carrier, inFull);
  }

 private:
  struct Flow {
    Path* first = nullptr;
    std::vector<Path*> parallel;
    oob::Width width;  // of those
  };

  oob::PathName nameOf(uint8_t flow, oob::Width width, unsigned number) const;
  std::vector<Path*> pathsOf(uint8_t flow, oob::Width width);
  bool isOpen(oob::Width width) const;

  PathContext& context_;
  Position position_;
  const uint32_t group_;
  const bool isTcp_;
  Pace pace_;
  LinkMeter meter_;
  std::deque<Path> paths_;
  Path& control_;
  std::array<Flow, oob::kMaxFlows> flows_;
};

}  // namespace nccl_ucx::proto
