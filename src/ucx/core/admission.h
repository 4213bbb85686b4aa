#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "base/file_descriptor.h"
#include "ucx/core/domain.h"

// UCT executes a put from any socket that it has accepted, so it must be handed only those of our peers. Each
// TCP endpoint has a random token, which travels with its address, and a socket that dials it sends that
// token first. To arrange this, some calls that libuct makes into libucs are redirected. They behave as
// before for every socket but ours, so other users of UCX see no change.
namespace nccl_ucx::ucx {

using Token = std::array<uint64_t, 2>;

class Pass;

// Accepts on one interface's TCP port in UCT's place, on UCX's own thread.
class Gate {
 public:
  // Throws if this UCX cannot be guarded.
  explicit Gate(const Domain& domain);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  // Must come before the interface is closed.
  ~Gate();

  // Runs the call that opens the interface. Throws if it has opened without a gate.
  ucs_status_t guard(const std::function<ucs_status_t()>& open);

 private:
  friend class Pass;
  friend struct Redirects;

  void acceptCallers();
  // Returns the socket if it has shown a token, or else -1.
  int admit(int socket, bool hasEnded);
  void dropSurplus();

  const FileDescriptor epoll_;
  int listener_ = -1;
  std::function<void()> acceptInUct_;
  std::vector<Pass*> expected_;
  std::deque<FileDescriptor> callers_;  // that have shown no token yet, oldest first
};

// One endpoint's token, and the socket that UCT has for it. No forked child keeps that socket open.
class Pass {
 public:
  explicit Pass(Gate& gate);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  const Token& token() const { return token_; }
  // Runs the call in which UCT may dial the peer. `scope` is the interface for a link-local IPv6 peer,
  // for which UCT's addresses have no room.
  void dial(const Token& peers, uint32_t scope, const std::function<void()>& connect);
  // -1 if there is none. Once a packet has come through it, only the worker's own progress closes it.
  int socket() const { return socket_; }
  // Calls use(descriptor) if there is a socket.
  void withSocket(const std::function<void(int)>& use) const;

 private:
  friend class Gate;
  friend struct Redirects;

  void expectNobody();
  void hold(int socket);

  Gate& gate_;
  const Token token_;
  std::atomic<int> socket_ = -1;
};

}  // namespace nccl_ucx::ucx
