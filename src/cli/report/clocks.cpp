// A message's delay, from its send's posting on one clock to its arrival on another, is its time in transit
// plus the offset between the clocks. A link's least delay is therefore the offset plus one short transit,
// and what any other message took beyond that is known whatever the clocks say. Round a cycle of links the
// offsets cancel, which leaves the sum of those short transits.
#include "cli/report/clocks.h"

#include <cmath>
#include <limits>

namespace nccl_ucx::cli::report {
namespace {

constexpr double kLargestDrift = 100e-6;  // between two free-running crystals
constexpr double kLargestPlausibleDelay = 1e6;

double delayOf(const Message& message) {
  return message.arrived - message.sendPosted;
}

// A link that has messages, and the one with its least delay.
struct Bound {
  Link* link;
  const Message* quickest;
  uint32_t from;  // machines
  uint32_t to;

  double delay() const { return delayOf(*quickest); }
  // The delay may also hold the time until the receive was posted.
  double largestTransit() const { return quickest->arrived - quickest->receivePosted; }
};

// If each machine has as many links in as out, as in rings, trees and all-to-alls, they all form cycles.
bool formCycles(const std::vector<Bound>& bounds, uint32_t machines) {
  std::vector<int64_t> surplus(machines);
  for (const Bound& bound : bounds) {
    ++surplus[bound.from];
    --surplus[bound.to];
  }
  return std::ranges::all_of(surplus, [](int64_t links) { return links == 0; });
}

// How long the quickest message must have taken, at the rate at which queued messages followed each other.
double transitByQueue(const Bound& bound) {
  const std::vector<Message>& messages = bound.link->messages;
  double bytes = 0;
  double time = 0;
  for (size_t i = 1; i < messages.size(); ++i) {
    const double ready = std::max(messages[i].sendPosted + bound.delay(), messages[i].receivePosted);
    if (ready > messages[i - 1].arrived) continue;
    bytes += messages[i].wireSize;
    time += messages[i].arrived - messages[i - 1].arrived;
  }
  return bytes > 0 ? bound.quickest->wireSize * time / bytes : 0;
}

// The time round the cycles that no link is known to have spent. Sharing it evenly singles none out.
double unexplainedTransit(const std::vector<Bound>& bounds) {
  double sum = 0;
  for (const Bound& bound : bounds) {
    sum += bound.delay() -
           std::max(transitByQueue(bound), bound.quickest->sendDone - bound.quickest->sendPosted);
  }
  return std::max(0.0, sum / static_cast<double>(bounds.size()));
}

// The least delay is taken near each message, so that it follows clocks that drift apart.
void departByLeastDelay(std::vector<Message>& messages, double leastTransit) {
  std::vector<double> least(messages.size());
  const auto drift = [&](size_t i) {
    return kLargestDrift * (messages[i].arrived - messages[i - 1].arrived);
  };
  std::ranges::transform(messages, least.begin(), delayOf);
  for (size_t i = 1; i < least.size(); ++i) least[i] = std::min(least[i], least[i - 1] + drift(i));
  for (size_t i = least.size(); i-- > 1;) least[i - 1] = std::min(least[i - 1], least[i] + drift(i));
  for (size_t i = 0; i < least.size(); ++i)
    messages[i].departed = messages[i].sendPosted + least[i] - leastTransit;
}

std::vector<double> offsetsAlongLinks(const std::vector<Bound>& bounds, uint32_t machines, double transit) {
  std::vector<std::vector<std::pair<uint32_t, double>>> neighbours(machines);
  for (const Bound& bound : bounds) {
    neighbours[bound.from].emplace_back(bound.to, bound.delay() - transit);
    neighbours[bound.to].emplace_back(bound.from, transit - bound.delay());
  }
  std::vector<double> offsets(machines, std::numeric_limits<double>::quiet_NaN());
  for (uint32_t root = 0; root < machines; ++root) {
    if (!std::isnan(offsets[root])) continue;
    offsets[root] = 0;
    std::vector<uint32_t> reached{root};
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const auto& [machine, ahead] : neighbours[reached[i]]) {
        if (!std::isnan(offsets[machine])) continue;
        offsets[machine] = offsets[reached[i]] + ahead;
        reached.push_back(machine);
      }
    }
  }
  return offsets;
}

}  // namespace

std::vector<double> alignClocks(Job& job) {
  std::vector<Bound> bounds;
  for (Link& link : job.links) {
    if (link.messages.empty()) continue;
    bounds.push_back({&link, &*std::ranges::min_element(link.messages, {}, delayOf), job.machineOf(link.from),
                      job.machineOf(link.to)});
  }
  const bool cyclic = !bounds.empty() && formCycles(bounds, job.machines);
  // On a cycle, a clock that is ahead lengthens one delay and shortens another, which soon turns negative.
  const bool clocksAgree = cyclic && std::ranges::all_of(bounds, [](const Bound& bound) {
                             return bound.delay() >= 0 && bound.delay() <= 2 * bound.largestTransit();
                           });
  const double leastTransit = cyclic && !clocksAgree ? unexplainedTransit(bounds) : 0;
  double delays = 0;
  for (const Bound& bound : bounds) {
    delays += bound.delay();
    if (!clocksAgree)
      departByLeastDelay(bound.link->messages, std::min(leastTransit, bound.largestTransit()));
    for (Message& message : bound.link->messages) {
      if (clocksAgree) message.departed = message.sendPosted;
      // A send that waits for its acknowledgement, as on RDMA, has timed the transit on one clock.
      else
        message.departed =
            std::min(message.departed, message.arrived - (message.sendDone - message.sendPosted));
    }
  }

  const bool plausible = std::ranges::all_of(bounds, [](const Bound& bound) {
    return bound.delay() >= 0 && bound.delay() < kLargestPlausibleDelay;
  });
  if (clocksAgree || plausible) return std::vector<double>(job.machines);
  return offsetsAlongLinks(bounds, job.machines, cyclic ? delays / static_cast<double>(bounds.size()) : 0);
}

}  // namespace nccl_ucx::cli::report
