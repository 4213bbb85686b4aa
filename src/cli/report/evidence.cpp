#include "cli/report/evidence.h"

#include <cmath>

#include "cli/report/sampled.h"

namespace nccl_ucx::cli::report {
namespace {

using diagnose::Flow;
using diagnose::Model;

// One short pause is the operating system's doing as often as not.
constexpr double kLongPause = 2e6;
constexpr double kLeastLateness = 50e3;

double awaitedShareOf(const Lateness& lateness) {
  const double time = lateness.longest >= kLongPause ? lateness.time : lateness.time - lateness.longest;
  return time >= kLeastLateness ? time / lateness.span : 0;
}

}  // namespace

Evidence::Evidence(const Job& job, const Timeline& timeline, const std::vector<LinkSpeed>& speeds)
    : job_(job), timeline_(timeline), speeds_(speeds) {
  for (const Process& process : job.processes) {
    ranks_.ranks.push_back({.place = process.place(),
                            .machine = process.machine,
                            .isSeen = process.isTraced(),
                            .hasMoved = !process.posted.empty()});
    ranks_.size = std::max(ranks_.size, process.size);
    if (!process.posted.empty())
      traffic_.end = std::max(traffic_.end, timeline.sinceStart(process, process.span().end));
  }
}

Flow Evidence::flowOf(Model& model, uint32_t link, std::span<const Sample> samples, double length) const {
  const auto endOf = [&](LinkEnd end) { return model.endOf(end.process, job_.devices[end.device]); };
  Sample all;
  std::vector<double> transits;
  for (const Sample& sample : samples) {
    all.add(sample);
    transits.push_back(sample.byteTime / sample.bytes);
  }
  return {.from = endOf(job_.links[link].from),
          .to = endOf(job_.links[link].to),
          .messages = all.messages,
          .busyShare = std::min(all.time / length, 1.0),
          .speed = 1e6 * all.speed(),
          .messageBytes = all.bytes / all.messages,
          .transitSeconds = diagnose::typicalOf(std::move(transits)) / 1e6,
          .sharers = all.sharing(),
          .shrinkage = all.messageBytes / all.bytes,
          .label = link};
}

Model Evidence::whole(const std::vector<std::optional<Lateness>>& lateness) const {
  Model model = ranks_;
  for (size_t i = 0; i < lateness.size(); ++i) {
    if (!lateness[i] || lateness[i]->span <= 0) continue;
    model.ranks[i].waitingShare = 1 - lateness[i]->idle / lateness[i]->span;
    model.ranks[i].awaitedShare = awaitedShareOf(*lateness[i]);
  }
  for (uint32_t link = 0; link < speeds_.size(); ++link) {
    if (speeds_[link].samples.empty()) continue;
    const double length = job_.processes[job_.links[link].to.process].span().length();
    model.flows.emplace_back(flowOf(model, link, speeds_[link].samples, length)).speed =
        1e6 * *speeds_[link].speed();
  }
  for (uint32_t i = 0; i < job_.processes.size(); ++i) addCounts(job_, i, job_.processes[i].span(), model);
  return model;
}

std::optional<Model> Evidence::end() const {
  Model model = ranks_;
  return addLastWaits(job_, model) ? std::optional(std::move(model)) : std::nullopt;
}

// A sample counts in the part in which it ends, so one long wait shows in only one.
void Evidence::forEachPart(double length, const std::function<void(Model&, size_t)>& visit) const {
  Model model = ranks_;
  std::vector<std::vector<Flow>> flows(static_cast<size_t>(std::ceil(traffic_.length() / length)));
  for (uint32_t link = 0; link < speeds_.size() && !flows.empty(); ++link) {
    const Process& receiver = job_.processes[job_.links[link].to.process];
    const auto partOf = [&](const Sample& sample) {
      const double time = timeline_.sinceStart(receiver, sample.span.end) - traffic_.begin;
      return std::min(static_cast<size_t>(std::max(time, 0.0) / length), flows.size() - 1);
    };
    for (std::span<const Sample> left = speeds_[link].samples; !left.empty();) {
      const size_t part = partOf(left[0]);
      const size_t count = std::ranges::upper_bound(left, part, {}, partOf) - left.begin();
      const double spanned = left[count - 1].span.end - left[0].span.begin;
      flows[part].push_back(flowOf(model, link, left.first(count), std::max(length, spanned)));
      left = left.subspan(count);
    }
  }
  for (size_t part = 0; part < flows.size(); ++part) {
    model.flows = std::move(flows[part]);
    for (diagnose::Port& port : model.ports) port = {port.machine, port.name};
    for (uint32_t i = 0; i < job_.processes.size(); ++i) {
      const Process& process = job_.processes[i];
      const double begin =
          timeline_.offsets[process.machine] + traffic_.begin + length * static_cast<double>(part);
      model.ranks[i].hasMoved = overlap(process.posted, {begin, begin + length}) > 0;
      addCounts(job_, i, {begin, begin + length}, model);
    }
    visit(model, part);
  }
}

}  // namespace nccl_ucx::cli::report
