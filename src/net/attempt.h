#pragma once

#include <optional>

#include "link/switchboard.h"
#include "net/rails.h"

namespace nccl_ucx::net {

// The sending side of a handshake, from the first call of `connect` to the last.
class Attempt {
 public:
  Attempt(uintptr_t context, const link::Ticket& ticket, Workers workers, link::Switchboard& switchboard);

  uintptr_t context() const { return context_; }
  bool uses(const link::Link& link) const;

  void onWelcome(const link::Welcome& frame);
  void onRefuse(const link::Refuse& frame);
  void onRedirect(const link::Redirect& frame);
  void onLoss(const link::Link& link, const link::Link::Loss& loss);

  bool isOver() const;
  // Throws if the handshake has failed.
  ConnectionHandle finish();

 private:
  struct Rail {
    link::Address address;
    uint32_t channel;
    std::shared_ptr<link::Link> link;
    unsigned calls = 0;
    ConnectionHandle sender;
  };

  void call(size_t rail);
  ucx::Worker& workerFor(size_t rail) const { return *workers_[rail % workers_.size()]; }
  void fail(Status status, const std::string& reason);

  const uintptr_t context_;
  const link::Ticket ticket_;
  const Workers workers_;
  link::Switchboard& switchboard_;
  std::vector<Rail> rails_;
  std::optional<Error> failure_;
};

}  // namespace nccl_ucx::net
