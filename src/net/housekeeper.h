#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/file_descriptor.h"
#include "ucx/worker.h"

namespace nccl_ucx::net {

// The thread that serves the links, and progresses any worker that NCCL has stopped polling: NCCL goes
// silent once its own request is done, while the peer may still need this side.
class Housekeeper {
 public:
  class Links {
   public:
    virtual int descriptor() const = 0;
    virtual void serve() = 0;
    virtual void sweep(Clock::time_point now) = 0;

   protected:
    ~Links() = default;
  };

  Housekeeper();
  ~Housekeeper();

  void start(Links& links);
  // Waits a second at most: at exit, the caller may be a signal handler that holds one of our locks.
  void halt();
  void stop();

  void add(ucx::Worker& worker);
  void remove(ucx::Worker& worker);
  void forEachWorker(const std::function<void(ucx::Worker&)>& visit);
  // For work that no descriptor announces.
  void wake();

 private:
  struct Ward {
    ucx::Worker* worker;
    uint32_t activity = 0;
    Clock::time_point lastActive{};
    bool asleep = false;
  };

  void run(Links& links);
  // Returns how long the thread may sleep.
  Clock::duration serveWorkers(Clock::time_point now, bool all, std::vector<pollfd>& watched);

  FileDescriptor bell_;
  std::mutex mutex_;
  std::vector<Ward> wards_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

}  // namespace nccl_ucx::net
