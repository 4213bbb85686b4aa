#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fair_mutex.h"
#include "base/polling_thread.h"
#include "proto/path/pieces.h"
#include "ucx/core/uct_worker.h"

namespace nccl_ucx::ucx {

// A thread with a UCT worker of its own, which makes the system calls for some TCP endpoints. It codes and
// decodes their pieces, and writes them in place, as it does puts. Other packets, completions and errors wait
// in a mailbox for the communicator's worker, so the protocol stays under that worker's lock, which every
// call here needs but `halt`.
class HelperThread final : private PacketHandler {
 public:
  // `workerWakeup` is signalled for mail that comes after `arm`.
  HelperThread(Ports& ports, proto::Landings& landings, const Wakeup& workerWakeup);
  ~HelperThread();

  EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer);
  // Hands the mail over, and returns whether there was any.
  bool deliver(PacketHandler& packets) {
    return hasMail_.load(std::memory_order_relaxed) && deliverMail(packets);
  }
  // False if there is mail already.
  bool arm();
  void halt(Clock::time_point deadline) { thread_->halt(deadline); }

 private:
  class Proxy;

  struct Notice {
    Proxy* proxy;
    uint64_t completed;
    Status error;
    const char* what;
  };

  struct Mail {
    std::vector<std::byte> packets;  // each behind its size
    std::vector<Notice> notices;
    bool lostPacket = false;  // for want of memory
  };

  bool deliverMail(PacketHandler& packets);
  void wake();

  // On the helper thread.
  Clock::duration step(std::vector<pollfd>& watched);
  bool work();
  void onPacket(Bytes packet) noexcept override;
  void postMail();

  proto::Landings& landings_;
  const Wakeup& workerWakeup_;
  const Wakeup wakeup_;
  std::atomic<bool> sleeping_ = false;

  FairMutex uctMutex_;
  proto::Coder coder_;
  UctWorker uct_;
  std::vector<Proxy*> proxies_;  // changed only under both this lock and the worker's
  std::vector<Proxy*> active_;   // those with operations to write or news to tell

  std::mutex mailMutex_;
  std::vector<Proxy*> called_;  // those that have been given operations
  Mail mail_;
  std::atomic<bool> hasMail_ = false;
  bool workerSleeps_ = false;

  Mail delivering_;
  std::optional<PollingThread> thread_;
};

}  // namespace nccl_ucx::ucx
