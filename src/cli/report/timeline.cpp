#include "cli/report/timeline.h"

#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kFewestSteps = 10;
constexpr size_t kMostSteps = 240;
constexpr size_t kMessagesInStep = 24;  // with fewer, the curve shows single messages
constexpr double kShortestGap = 0.5e6;
constexpr double kLeastShareOfGap = 0.02;

// On the aligned clock. A fault counts, since in a hang it comes long after the last transfer.
Interval spanOf(const Job& job, const std::vector<double>& clockOffsets) {
  std::vector<double> times;
  for (const Process& process : job.processes) {
    const double ahead = clockOffsets[process.machine];
    if (!process.posted.empty())
      times.insert(times.end(), {process.span().begin - ahead, process.span().end - ahead});
    for (const TracedFault& fault : process.faults) times.push_back(fault.time - ahead);
  }
  return times.empty() ? Interval{} : Interval{std::ranges::min(times), std::ranges::max(times)};
}

void addTraffic(const Job& job, Timeline& timeline) {
  if (job.deliveries.empty() || timeline.length <= 0) return;
  const size_t steps = std::clamp(job.deliveries.size() / kMessagesInStep, kFewestSteps, kMostSteps);
  const double step = timeline.length / static_cast<double>(steps);
  timeline.throughput.resize(steps);
  std::vector<double> times{timeline.length};
  for (const Delivery& delivery : job.deliveries) {
    const double time =
        std::clamp(timeline.sinceStart(job.processes[delivery.process], delivery.time), 0.0, timeline.length);
    timeline.throughput[std::min(static_cast<size_t>(time / step), steps - 1)] += delivery.size / step;
    times.push_back(time);
  }
  std::ranges::sort(times);
  for (size_t i = 1; i < times.size(); ++i) {
    const Interval gap{times[i - 1], times[i]};
    if (gap.length() >= std::max(kShortestGap, kLeastShareOfGap * timeline.length))
      timeline.marks.push_back({Mark::Kind::Gap, gap, "No message arrived for " + timeText(gap.length())});
  }
}

void addMarks(const Process& process, Timeline& timeline) {
  const auto mark = [&](Mark::Kind kind, double time, const std::string& text) {
    const double at = std::clamp(timeline.sinceStart(process, time), 0.0, timeline.length);
    timeline.marks.push_back({kind, {at, at}, nameOf(process) + ": " + text});
  };
  for (const TracedFault& fault : process.faults)
    mark(isRecovery(fault) ? Mark::Kind::Recovery : Mark::Kind::Fault, fault.time, faultText(fault));
  if (process.lostEventsAt) mark(Mark::Kind::Incomplete, *process.lostEventsAt, "its trace lost events");
  if (process.cutShortAt) mark(Mark::Kind::Incomplete, *process.cutShortAt, "its trace was cut short");
}

}  // namespace

Timeline timelineOf(const Job& job, const std::vector<double>& clockOffsets) {
  Timeline timeline;
  const Interval span = spanOf(job, clockOffsets);
  timeline.length = span.length();
  for (const double ahead : clockOffsets) timeline.offsets.push_back(span.begin + ahead);
  addTraffic(job, timeline);
  for (const Process& process : job.processes) addMarks(process, timeline);
  std::ranges::stable_sort(timeline.marks, {}, [](const Mark& mark) { return mark.time.begin; });
  return timeline;
}

}  // namespace nccl_ucx::cli::report
