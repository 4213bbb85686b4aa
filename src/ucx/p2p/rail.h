#pragma once

#include <deque>

#include "ucx/p2p/path.h"

namespace nccl_ucx::ucx::p2p {

// The paths of one session between one of our ports and one of the peer's.
//
// A bulk path carries data one way only. Nothing therefore queues behind bulk that goes the other way, and no
// packet comes back to a TCP sender that has exited, whose kernel would then drop what it has yet to deliver.
class Rail {
 public:
  Rail(PathContext& context, Path::Owner& owner, Peer& peer, oob::PortInfo local, oob::PortInfo remote)
      : context_(context),
        owner_(owner),
        peer_(peer),
        local_(std::move(local)),
        remote_(std::move(remote)),
        control_(path(oob::PathRole::Control)) {}

  const oob::PortInfo& local() const { return local_; }
  const oob::PortInfo& remote() const { return remote_; }

  // Adds it, unused, if it is not there yet.
  Path& path(oob::PathRole role, uint8_t flow = 0, uint16_t index = 0) {
    const oob::PathName name{local_.index, remote_.index, role, flow, index};
    for (Path& known : paths_) {
      if (known.name() == name) return known;
    }
    return paths_.emplace_back(context_, owner_, peer_, name, local_, remote_);
  }
  Path& control() const { return control_; }
  // On TCP, small messages go both ways on one socket, so that the kernel's acknowledgements ride on them.
  // They stay off the control path, where a CTS or a credit could come back to a sender that has exited.
  Path& small() { return local_.isTcp() ? path(oob::PathRole::Small) : control_; }
  std::deque<Path>& paths() { return paths_; }
  const std::deque<Path>& paths() const { return paths_; }

  void acknowledge() {
    for (Path& each : paths_) each.acknowledge(control_);
  }

 private:
  PathContext& context_;
  Path::Owner& owner_;
  Peer& peer_;
  const oob::PortInfo local_;
  const oob::PortInfo remote_;
  std::deque<Path> paths_;
  Path& control_;
};

}  // namespace nccl_ucx::ucx::p2p
