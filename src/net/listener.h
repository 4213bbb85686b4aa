#pragma once

#include <functional>
#include <optional>

#include "link/switchboard.h"
#include "net/rails.h"

namespace nccl_ucx::net {

// The receiving side of a handshake. It answers by itself, so that `connect` can finish before `accept`.
class Listener {
 public:
  // Gives another worker if the one that NCCL asked for has no way to the peer, and otherwise null.
  using Detour = std::function<std::shared_ptr<ucx::Worker>(const ucx::Worker&, const link::Party& peer)>;

  Listener(uintptr_t context, Workers workers, Detour detour);

  uintptr_t context() const { return context_; }
  const link::Secret& secret() const { return secret_; }
  bool admits(const link::Connect& call) const;

  link::Frame answer(const std::shared_ptr<link::Link>& link, const link::Connect& call,
                     link::Switchboard& switchboard);
  // Null until every rail is through. Throws if the handshake has failed.
  ConnectionHandle accept();

 private:
  ucx::Worker& workerFor(const link::Connect& call);

  const uintptr_t context_;
  const link::Secret secret_;
  const Detour detour_;
  Workers workers_;
  Workers detours_;
  std::vector<ConnectionHandle> rails_;
  std::optional<uint64_t> attempt_;
  std::optional<Error> failure_;
};

}  // namespace nccl_ucx::net
