#include "proto/recovery/link_events.h"

#include <vector>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::proto {
namespace {

// Sessions notice one fault at slightly different times. Those that come after the warning join it in
// silence.
constexpr std::chrono::milliseconds kGatherTime{500};
constexpr std::chrono::seconds kEventTime{5};
constexpr size_t kMostNamed = 4;

std::string listOf(const std::set<std::string>& names) {
  std::vector<std::string> named(names.begin(), names.end());
  if (named.size() <= kMostNamed) return joined(named, ", ");
  named.resize(kMostNamed);
  return formatted("%s and %zu more", joined(named, ", ").c_str(), names.size() - kMostNamed);
}

}  // namespace

LinkEvents::~LinkEvents() {
  try {
    for (auto& [port, event] : events_) report(port, event);
  } catch (const std::bad_alloc&) {
    // The warning is lost.
  }
}

void LinkEvents::onFault(const std::string& port, const std::string& target, const std::string& peer,
                         bool hasCarrier, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Event& event = events_[port];
  const bool isLate = now - event.since > kEventTime && (event.saidBack || !event.peers.contains(peer));
  if (event.peers.empty() || (event.warned && (isLate || !event.targets.contains(target))))
    event = {now, {}, {}, true, false, event.railsAway};
  event.peers.insert(peer);
  event.targets.insert(target);
  event.hasCarrier &= hasCarrier;
}

void LinkEvents::onLeftHome(const std::string& port) {
  const std::lock_guard lock(mutex_);
  ++events_[port].railsAway;
}

void LinkEvents::onAbsenceEnded(const std::string& port, bool isBack) {
  const std::lock_guard lock(mutex_);
  Event& event = events_[port];
  --event.railsAway;
  event.isBack |= isBack;
}

void LinkEvents::tick(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  for (auto entry = events_.begin(); entry != events_.end();) {
    auto& [port, event] = *entry;
    if (now - event.since >= kGatherTime) report(port, event);
    entry = now - event.since > kEventTime && event.railsAway == 0 ? events_.erase(entry) : std::next(entry);
  }
}

void LinkEvents::report(const std::string& port, Event& event) {
  if (!event.peers.empty() && !std::exchange(event.warned, true)) {
    std::set<std::string> others = event.targets;
    others.erase(port);
    log::warn(
        "the link from %s to %s failed%s; %s", port.c_str(), listOf(event.peers).c_str(),
        event.hasCarrier ? "" : ", and this port has no carrier",
        others.empty() ? "reconnected on the same port" : ("moved its traffic to " + listOf(others)).c_str());
  }
  if (event.railsAway == 0 && event.isBack && !std::exchange(event.saidBack, true))
    log::info("%s is back, and carries its traffic again", port.c_str());
}

}  // namespace nccl_ucx::proto
