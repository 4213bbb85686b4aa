#pragma once

#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "base/clock.h"

namespace nccl_ucx::test::sim {

using namespace std::chrono_literals;
using Duration = Clock::duration;
using Event = std::function<void()>;

// Virtual time.
class Timeline final : public TimeSource {
 public:
  Clock::time_point now() const override { return now_; }
  Clock::time_point coarseNow() const override { return now_; }
  void after(Duration delay, Event event) { events_.emplace(now_ + delay, std::move(event)); }
  void runNext() {
    const auto next = events_.extract(events_.begin());
    now_ = next.key();
    next.mapped()();
  }

 private:
  Clock::time_point now_ = Clock::time_point() + 1h;
  std::multimap<Clock::time_point, Event> events_;
};

// A process, or one of its threads, which can be stopped. Its kernel and its NICs go on.
class Runner {
 public:
  explicit Runner(Runner* process = nullptr) : process_(process) {}

  bool runs() const { return !stopped_ && !hasEnded() && (!process_ || process_->runs()); }
  bool hasEnded() const { return ended_ || (process_ && process_->ended_); }
  void stop() { stopped_ = true; }
  void resume() {
    stopped_ = false;
    for (Event& event : std::exchange(backlog_, {})) take(std::move(event));
  }
  void end() { ended_ = true; }
  // Keeps the order of the calls.
  void whenRunning(Event event) {
    if (!process_) return take(std::move(event));
    process_->take([this, event = std::move(event)] { take(event); });
  }

 private:
  void take(Event event) {
    if (!hasEnded()) stopped_ ? backlog_.push_back(std::move(event)) : event();
  }

  Runner* const process_;
  bool stopped_ = false;
  bool ended_ = false;
  std::deque<Event> backlog_;
};

}  // namespace nccl_ucx::test::sim
