#include "cli/bench/loss.h"

#include "cli/diagnose/diagnose.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli {

void findLoss(BenchReport& report) {
  diagnose::Model model;
  std::map<std::string, uint32_t> ranks;
  std::map<uint32_t, telemetry::NicCounts> nics;
  for (const Pair::Losses& sides : report.losses) {
    std::array<diagnose::End, 2> ends;
    for (size_t side = 0; side < 2; ++side) {
      const auto [known, added] = ranks.try_emplace(sides[side].node, model.ranks.size());
      if (added) model.ranks.push_back({{sides[side].node}, known->second});
      ends[side] = model.endOf(known->second, sides[side].device);
    }
    for (size_t side = 0; side < 2; ++side) {
      const auto& [tcp, nic] = sides[side].counted;
      nics[ends[side].port] += nic;
      model.flows.push_back(
          {.from = ends[side], .to = ends[1 - side], .isTcp = nic.packets == 0, .tcp = tcp});
    }
  }
  for (const auto& [port, counts] : nics) model.ports[port].nic = counts;
  for (const diagnose::Finding& found : diagnose::findCulprits(model)) {
    console::warn(found.text);
    Json& json = report.findings.emplace_back(
        Json{{"kind", diagnose::namesOf(found.kind).name}, {"text", found.text}});
    const auto jsonOf = [&](diagnose::End end) {
      const diagnose::Place place = model.placeOf(end);
      return Json{{"host", place.host}, {"port", place.port}};
    };
    json[found.to ? "from" : "process"] = jsonOf(found.from);
    if (found.to) json["to"] = jsonOf(*found.to);
  }
}

}  // namespace nccl_ucx::cli
