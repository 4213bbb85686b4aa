#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/clock.h"

namespace nccl_ucx::proto {

// Gathers what failover does in all of a process's sessions, so that a fault draws one warning for each port.
// Any thread may call.
class LinkEvents {
 public:
  LinkEvents() = default;
  LinkEvents(const LinkEvents&) = delete;
  LinkEvents& operator=(const LinkEvents&) = delete;
  ~LinkEvents();

  // A rail has left `port` for `target`, which is the same if it has reconnected there.
  void onFault(const std::string& port, const std::string& target, const std::string& peer, bool hasCarrier,
               Clock::time_point now);
  // Each rail that stops working at home calls the first, and later the second.
  void onLeftHome(const std::string& port);
  void onAbsenceEnded(const std::string& port, bool isBack);
  // Writes the lines that are due.
  void tick(Clock::time_point now);

 private:
  struct Event {
    Clock::time_point since;
    std::set<std::string> peers;
    std::set<std::string> targets;
    bool hasCarrier = true;
    bool warned = false;
    unsigned railsAway = 0;
    bool isBack = false;
    bool saidBack = false;
  };

  static void report(const std::string& port, Event& event);

  std::mutex mutex_;
  std::map<std::string, Event> events_;  // by port
};

}  // namespace nccl_ucx::proto
