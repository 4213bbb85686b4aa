#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "link/link.h"

namespace nccl_ucx::link {

// This process's listening sockets and links. The caller serialises access.
class Switchboard {
 public:
  // A stranger is a caller that has not shown a valid ticket yet.
  static constexpr size_t kMaxStrangers = 64;
  static constexpr std::chrono::seconds kStrangerLife{10};

  class Handler {
   public:
    virtual void onFrame(const std::shared_ptr<Link>& link, const Frame& frame) = 0;
    virtual void onLoss(const Link& link, const Link::Loss& loss) = 0;

   protected:
    ~Handler() = default;
  };

  Switchboard(Handler& handler, std::chrono::seconds peerTimeout);

  // Readable when `serve` has work.
  int descriptor() const { return poller_.get(); }

  // Returns the address with its port; one socket serves every call for an address.
  Address listenOn(const Address& address);
  // One link serves every call for a peer, and closes when nobody holds it.
  std::shared_ptr<Link> linkTo(const Address& peer);
  void trust(const Link& link);

  // Neither waits.
  void serve();
  void sweep(Clock::time_point now);

 private:
  struct Door {
    FileDescriptor socket;
    Address address;
  };

  void admit(const Door& door);
  void serve(Link* link);
  void drop(Link* link);
  void watchDoors(uint32_t events);

  Handler& handler_;
  const std::chrono::seconds peerTimeout_;
  FileDescriptor poller_;
  std::map<Address, Door> doors_;
  bool doorsShut_ = false;
  bool warnedOfLimit_ = false;
  std::unordered_map<Link*, std::shared_ptr<Link>> links_;
  std::map<Address, Link*> outbound_;
  std::deque<Link*> strangers_;  // oldest first
};

}  // namespace nccl_ucx::link
