#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "ucx/core/helper_thread.h"
#include "ucx/core/uct_worker.h"

namespace nccl_ucx::ucx {

// A UCT worker on a helper thread, which makes the system calls for some TCP endpoints. It codes and
// decodes their pieces, and writes them in place, as it does puts. Other packets, completions and errors wait
// in a mailbox for the communicator's worker, so the protocol stays under that worker's lock, which every
// call here needs but `halt`.
class Helper final : private PacketHandler {
 public:
  // `workerWakeup` is signalled for mail that comes after `arm`.
  Helper(std::shared_ptr<HelperThread> thread, Ports& ports, proto::Landings& landings,
         const Wakeup& workerWakeup);
  ~Helper();

  EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer);
  // Hands the mail over, and returns whether there was any.
  bool deliver(PacketHandler& packets) {
    return hasMail_.load(std::memory_order_relaxed) && deliverMail(packets);
  }
  // False if there is mail already.
  bool arm();
  void halt(Clock::time_point deadline) { thread_->halt(deadline); }

  // For the thread, under its lock. The first returns whether there was work, and the second as
  // UctWorker::arm.
  bool work();
  bool armThread(std::vector<pollfd>& watched) { return uct_->arm(watched); }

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

  [[gnu::noinline]] bool deliverMail(PacketHandler& packets);

  // On the helper thread.
  void onPacket(Bytes packet) noexcept override;
  void postMail();

  proto::Landings& landings_;
  const Wakeup& workerWakeup_;
  const std::shared_ptr<HelperThread> thread_;
  std::optional<UctWorker> uct_;
  std::vector<Proxy*> proxies_;  // changed only under both the thread's lock and the worker's
  std::vector<Proxy*> active_;   // those with operations to write or news to tell

  std::mutex mailMutex_;
  std::vector<Proxy*> called_;  // those that have been given operations
  Mail mail_;
  std::atomic<bool> hasMail_ = false;
  bool workerSleeps_ = false;

  Mail delivering_;
};

}  // namespace nccl_ucx::ucx
