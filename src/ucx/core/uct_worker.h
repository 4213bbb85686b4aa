#pragma once

#include <poll.h>
#include <ucs/async/async_fwd.h>

#include <map>
#include <vector>

#include "ucx/core/loopback.h"
#include "ucx/core/ports.h"

namespace nccl_ucx::ucx {

// UCT's worker, with an interface on each port that has been asked for. The caller serialises access.
class UctWorker {
 public:
  UctWorker(Ports& ports, int trafficClass, PacketHandler& packets, const Wakeup& wakeup);
  ~UctWorker();

  // These two open it on first use, and throw if that fails.
  Interface& interface(int port) { return open(port, Use::Data); }
  Loopback& loopback(int port);

  EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer);

  // Returns how many events there were.
  unsigned progress();
  // On mlx5 one call takes one completion. Do this before calling anything overdue.
  void progressUntilIdle() {
    while (progress() > 0) {
    }
  }
  // Adds the descriptors that become readable when there is more to do. False if there is already.
  bool arm(std::vector<pollfd>& watched);

 private:
  enum class Use { Data, Control };

  [[gnu::noinline]] void destroyDrained();
  Interface& open(int port, Use use);

  Ports& ports_;
  const int trafficClass_;
  PacketHandler& packets_;
  const Wakeup& wakeup_;
  size_t callbackSize_ = 0;
  Owned<ucs_async_context_t, ucs_async_context_destroy> async_;
  Owned<uct_worker, uct_worker_destroy> handle_;
  std::map<std::pair<int, Use>, Interface> interfaces_;
  RdmaEndpoint::Cancelled cancelled_;
  std::map<int, Loopback> loopbacks_;
};

}  // namespace nccl_ucx::ucx
