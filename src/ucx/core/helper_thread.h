#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fair_mutex.h"
#include "base/polling_thread.h"
#include "ucx/core/uct_worker.h"

namespace nccl_ucx::ucx {

// A thread with a UCT worker of its own, which makes the system calls for some TCP endpoints. Puts land in
// place on this thread. Packets, completions and errors wait in a mailbox for the communicator's worker, so
// the protocol stays under that worker's lock, which every call here needs but `halt`.
class HelperThread final : private Transport::PacketHandler {
 public:
  // `workerWakeup` is signalled for mail that comes after `arm`.
  HelperThread(Ports& ports, const Wakeup& workerWakeup);
  ~HelperThread();

  EndpointHandle openEndpoint(const oob::PathName& path, std::chrono::microseconds roundTrip,
                              Endpoint::Observer& observer);
  // Hands the mail over, and returns whether there was any.
  bool deliver(Transport::PacketHandler& packets) {
    return hasMail_.load(std::memory_order_relaxed) && deliverMail(packets);
  }
  // False if there is mail already.
  bool arm();
  void halt(Clock::time_point deadline) { thread_->halt(deadline); }

 private:
  class Proxy;

  struct Notice {
    Proxy* proxy;
    uint32_t completed;
    Status error;
    const char* what;
  };

  struct Mail {
    std::vector<std::byte> packets;  // each behind its size
    std::vector<Notice> notices;
    bool lostPacket = false;  // for want of memory
  };

  bool deliverMail(Transport::PacketHandler& packets);
  void wake();

  // On the helper thread.
  Clock::duration step(std::vector<pollfd>& watched);
  bool work();
  void onPacket(Bytes packet) noexcept override;
  void postMail();

  const Wakeup& workerWakeup_;
  const Wakeup wakeup_;
  std::atomic<bool> sleeping_ = false;

  FairMutex uctMutex_;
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
