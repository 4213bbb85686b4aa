#include "proto/path/controller.h"

#include <algorithm>
#include <cmath>

namespace nccl_ucx::proto {
namespace {

struct Rule {
  double gain;       // that a trial must show
  double firstLoss;  // the part of the rate that its first trial is expected to cost
};

// By change. Sockets and threads must earn what they take, so fewer win a tie. Since more must gain more than
// fewer may lose, no two choices can beat each other.
constexpr std::array<Rule, 6> kRules{
    {{1.05, 0.25}, {1.15, 0}, {1.15, 0}, {1.15, 0.25}, {0.95, 0.5}, {0.95, 0.5}}};

// Trials of one change cost this small a part of the time. One comes sooner if the rate has changed a lot.
constexpr int kThrift = 128;
constexpr int kThriftAfterChange = 8;
constexpr double kLargeChange = 1.5;
// Below this no thread is the limit.
constexpr double kLeastRateForHelpers = 400e6;

// About how long new sockets take to reach that rate, since they double theirs in each round trip.
std::chrono::duration<double> slowStart(double rate, std::chrono::duration<double> roundTrip) {
  constexpr double kFirstFlight = 64 << 10;
  return roundTrip * std::log2(1 + rate * roundTrip.count() / kFirstFlight);
}

void push(std::array<double, 3>& values, double newest) {
  values = {values[1], values[2], newest};
}

}  // namespace

// The median, since one sample may have been cut short by a pause.
double Controller::rate() const {
  const auto [first, second, third] = rates_;
  return first == 0 ? std::max(second, third)
                    : std::clamp(third, std::min(first, second), std::max(first, second));
}

Controller::Choice Controller::after(Change change) const {
  const auto& [least, most] = limits_;
  Choice next = kept_;
  if (change == Compression) next.compresses = kept_.compresses ? least.compresses : most.compresses;
  if (change == MoreSockets) next.sockets = std::min<int>(std::max(4, 2 * kept_.sockets), most.sockets);
  if (change == FewerSockets) next.sockets = kept_.sockets > 4 ? kept_.sockets / 2 : least.sockets;
  if (change == MoreHelpers) next.helpers = std::min<int>(std::max(2, 2 * kept_.helpers), most.helpers);
  if (change == Everything && kept_.helpers < most.helpers) next = most;
  if (change == FewerHelpers) next.helpers = kept_.helpers > 2 ? kept_.helpers / 2 : least.helpers;
  return next;
}

bool Controller::isDue(Change change) const {
  const Sample& sample = last_;
  if (change == Compression && !sample.shrinks) return false;
  if ((change == MoreHelpers || change == Everything) && rate() < kLeastRateForHelpers) return false;
  const Record& record = records_[change];
  const bool addsSockets = after(change).sockets > kept_.sockets || after(change).helpers > kept_.helpers;
  if (addsSockets && record.waited < kThrift * slowStart(rate(), sample.roundTrip)) return false;
  // If the link is the limit, all that compression saves is lost.
  const double firstLoss = change == Compression && kept_.compresses
                               ? 1 - static_cast<double>(sample.wireBytes) / static_cast<double>(sample.bytes)
                               : kRules[change].firstLoss;
  const auto cost = record.cost ? *record.cost : 2 * firstLoss * sample.time;
  const bool hasChanged = std::max(rate(), record.rate) > kLargeChange * std::min(rate(), record.rate);
  return record.waited >= cost * (hasChanged ? kThriftAfterChange : kThrift);
}

void Controller::onSample(const Sample& sample) {
  if (choice_ != kept_) return judge(sample);
  last_ = sample;
  const bool isFirst = rate() == 0;
  push(rates_, sample.rate());
  for (Record& record : records_) {
    record.waited += sample.time;
    if (isFirst) record.rate = rate();
  }
}

void Controller::explore(const IsReady& isReady) {
  if (choice_ != kept_ || rate() == 0) return;
  for (const Change change :
       {Compression, MoreSockets, MoreHelpers, Everything, FewerSockets, FewerHelpers}) {
    if (after(change) == kept_ || !isDue(change) || !isReady(after(change))) continue;
    trial_ = change;
    choice_ = after(change);
    wins_ = {};
    return;
  }
}

void Controller::judge(const Sample& sample) {
  if (sample.rate() < kRules[trial_].gain * rate()) {
    // It has also taken a while to come into effect. A very long sample was a pause, and not its doing.
    const double loss = std::max(0.25, 1 - sample.rate() / rate());
    records_[trial_] = {
        {}, std::chrono::duration_cast<Duration>(2 * loss * std::min(sample.time, 2 * last_.time)), rate()};
    choice_ = kept_;
    return;
  }
  push(wins_, sample.rate());
  if (wins_.front() == 0) return;
  const double before = rate();
  kept_ = choice_;
  rates_ = wins_;
  last_ = sample;
  records_.fill({{}, std::nullopt, rate()});
  // If the rate has risen for another reason, compression soon gets its chance again.
  if (!kept_.compresses) records_[Compression].rate = before;
}

}  // namespace nccl_ucx::proto
