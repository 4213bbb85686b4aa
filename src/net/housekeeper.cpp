#include "net/housekeeper.h"

#include <algorithm>

#include <sys/eventfd.h>

#include "base/log.h"
#include "base/thread.h"

namespace nccl_ucx::net {
namespace {

using std::chrono::milliseconds;

// A worker that nobody has polled for this long is ours to progress.
constexpr milliseconds kTick{2};
constexpr milliseconds kSweepInterval{100};

}  // namespace

Housekeeper::Housekeeper()
    : bell_(FileDescriptor::from([] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); },
                                 "cannot create an event descriptor")) {}

Housekeeper::~Housekeeper() {
  stop();
}

void Housekeeper::start(Links& links) {
  thread_ = startThread("nccl-ucx", [this, &links] { run(links); });
}

void Housekeeper::halt() {
  stopping_ = true;
  wake();
  for (int waited = 0; !stopped_ && waited < 1000; ++waited) std::this_thread::sleep_for(milliseconds(1));
}

void Housekeeper::stop() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
}

void Housekeeper::add(ucx::Worker& worker) {
  const std::lock_guard lock(mutex_);
  wards_.push_back({&worker});
  wake();
}

void Housekeeper::remove(ucx::Worker& worker) {
  const std::lock_guard lock(mutex_);
  std::erase_if(wards_, [&](const Ward& ward) { return ward.worker == &worker; });
}

void Housekeeper::forEachWorker(const std::function<void(ucx::Worker&)>& visit) {
  const std::lock_guard lock(mutex_);
  for (const Ward& ward : wards_) visit(*ward.worker);
}

void Housekeeper::wake() {
  eventfd_write(bell_.get(), 1);
}

void Housekeeper::run(Links& links) {
  std::vector<pollfd> watched = {{bell_.get(), POLLIN, 0}, {links.descriptor(), POLLIN, 0}};
  Clock::time_point nextSweep;
  while (!stopping_) {
    try {
      eventfd_t rings = 0;
      if (watched[0].revents) eventfd_read(bell_.get(), &rings);
      if (stopping_) break;
      if (watched[1].revents) links.serve();
      const Clock::time_point now = Clock::now();
      const bool sweeps = now >= nextSweep;
      if (sweeps) {
        nextSweep = now + kSweepInterval;
        links.sweep(now);
        bool rollCall = false;
        forEachWorker([&](ucx::Worker& worker) {
          worker.tend(now);
          rollCall |= worker.takeRollCallRequest();
        });
        if (rollCall) forEachWorker([&](ucx::Worker& worker) { worker.pingPeers(now); });
      }
      const Clock::duration sleep = serveWorkers(now, sweeps || rings > 0 || watched[1].revents, watched);
      const milliseconds timeout = std::chrono::ceil<milliseconds>(std::min(sleep, nextSweep - now));
      poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
    } catch (const std::exception& error) {
      log::warn("housekeeping failed, and goes on: %s", error.what());
      std::this_thread::sleep_for(kSweepInterval);
    }
  }
  stopped_ = true;
}

Clock::duration Housekeeper::serveWorkers(Clock::time_point now, bool all, std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  for (Ward& ward : wards_) {
    const auto isReady = [&](const pollfd& entry) {
      return entry.fd == ward.worker->descriptor() && entry.revents;
    };
    if (all || std::ranges::any_of(watched, isReady)) ward.asleep = false;
  }
  watched.resize(2);
  Clock::duration sleep = kSweepInterval;
  for (Ward& ward : wards_) {
    const uint32_t activity = ward.worker->activity();
    if (std::exchange(ward.activity, activity) != activity) {
      ward.lastActive = now;
      ward.asleep = false;
    }
    if (!ward.asleep && now - ward.lastActive >= kTick) {
      const ucx::Worker::Rest rest = ward.worker->serveIdle();
      ward.asleep = rest == ucx::Worker::Rest::Asleep;
      if (rest == ucx::Worker::Rest::MoreToDo) sleep = {};
    }
    if (ward.asleep) {
      watched.push_back({ward.worker->descriptor(), POLLIN, 0});
    } else {
      sleep = std::min<Clock::duration>(sleep, kTick);
    }
  }
  return sleep;
}

}  // namespace nccl_ucx::net
