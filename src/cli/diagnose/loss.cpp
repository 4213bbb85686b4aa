// TCP counts what each connection sends again. An RDMA NIC counts only for its port as a whole.

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

using telemetry::NicCounts;
using telemetry::TcpCounts;

constexpr uint64_t kFewestLosses = 10;
constexpr uint64_t kFewestPackets = 1000;  // to call a link clean
// TCP finds a link's rate by losing a little, so a little counts only where the other links lose far less.
constexpr double kTcpLoss = 0.01;
constexpr double kTcpLossIfAlone = 0.005;  // a healthy all-to-all has lost 0.002 on one link
constexpr double kFarMore = 20;
// RDMA sends a whole window again for each loss.
constexpr double kRdmaLoss = 1e-4;
// A bad port's peers count its losses too, but in a ring only half as many each.
constexpr double kNearlyAsLossy = 0.75;
constexpr size_t kFewestInNetwork = 4;

constexpr const char* kEitherCause = "a bad cable or optic, or more traffic than it can carry";

double lossOf(const TcpCounts& tcp) {
  return static_cast<double>(tcp.retransmitted) /
         static_cast<double>(std::max(tcp.packets, tcp.retransmitted));
}

double lossOf(const NicCounts& nic) {
  return static_cast<double>(nic.resent + nic.damaged) / static_cast<double>(nic.packets);
}

// Then none of them is to blame.
bool isEverywhere(const Findings& lossy, size_t judged) {
  return lossy.size() >= kFewestInNetwork && 4 * lossy.size() > 3 * judged;
}

Finding lossyNetwork(const Findings& lossy, const std::string& judged) {
  const Finding& worst = *std::ranges::max_element(lossy, {}, &Finding::severity);
  return {Kind::LossyNetwork,
          "packets are lost on " + grouped(lossy.size()) + " of " + judged + ", up to " +
              shareText(worst.severity) + ". Look for congestion, or a fault in a switch that they share",
          worst.from};
}

void findTcpLoss(const Model& model, Findings& findings) {
  std::vector<const Flow*> judged;
  std::vector<double> losses;
  for (const Flow& flow : model.flows) {
    if (flow.tcp.packets < kFewestPackets && flow.tcp.retransmitted < kFewestLosses) continue;
    judged.push_back(&flow);
    losses.push_back(lossOf(flow.tcp));
  }
  const double least = losses.size() < kFewestInNetwork
                           ? kTcpLoss
                           : std::clamp(kFarMore * typicalOf(losses), kTcpLossIfAlone, kTcpLoss);
  Findings lossy;
  for (const Flow* flow : judged) {
    if (flow->tcp.retransmitted < kFewestLosses || lossOf(flow->tcp) < least) continue;
    lossy.push_back({Kind::LossyLink,
                     linkOf(model, flow->from, flow->to) + " retransmits " + shareText(lossOf(flow->tcp)) +
                         " of its packets. Either port, or the route between them, has " + kEitherCause,
                     flow->from,
                     flow->to,
                     lossOf(flow->tcp),
                     {static_cast<uint32_t>(flow - model.flows.data())}});
  }
  const auto describe = [&](End port, const Findings& links) {
    TcpCounts all;
    for (const Finding& link : links) all += model.flows[link.flows[0]].tcp;
    return "port " + portOf(model, port) + " loses packets: " + shareText(lossOf(all)) +
           " are retransmitted, on " + counted(links.size(), "link") + ". It has " + kEitherCause;
  };
  Findings blamed = lossy;
  blameCommonPorts(model, judged, Kind::LossyPort, describe, blamed);
  if (blamed.size() > 1 && isEverywhere(lossy, judged.size()))
    blamed = {lossyNetwork(lossy, counted(judged.size(), "link"))};
  findings.insert(findings.end(), blamed.begin(), blamed.end());
}

std::string describeNic(const NicCounts& nic) {
  const std::string loss =
      "its NIC retransmits, or gets out of order, " + shareText(lossOf(nic)) + " of its packets";
  if (nic.damaged > 0)
    return loss + ", and counted " + counted(nic.damaged, "receive error") + ". Check its cable and optic";
  if (nic.congestion > 0) return loss + ", and counts congestion. Check PFC and ECN on its path";
  return loss + ". It or a peer's port has " + kEitherCause;
}

void findRdmaLoss(const Model& model, Findings& findings) {
  std::map<uint32_t, End> used;
  for (const Flow& flow : model.flows) {
    for (const End end : {flow.from, flow.to}) {
      const std::optional<NicCounts>& nic = model.ports[end.port].nic;
      if (!flow.isTcp && nic && nic->packets > 0) used.emplace(end.port, end);
    }
  }
  Findings lossy;
  double worst = 0;
  for (const auto& [port, end] : used) {
    const NicCounts& nic = *model.ports[port].nic;
    if (nic.resent < kFewestLosses || lossOf(nic) < kRdmaLoss) continue;
    worst = std::max(worst, lossOf(nic));
    lossy.push_back({Kind::LossyPort,
                     "port " + portOf(model, end) + " loses packets: " + describeNic(nic),
                     end,
                     {},
                     lossOf(nic)});
  }
  const auto isDamaged = [&](const Finding& port) { return model.ports[port.from.port].nic->damaged > 0; };
  const bool anyDamaged = std::ranges::any_of(lossy, isDamaged);
  std::erase_if(lossy, [&](const Finding& port) {
    return anyDamaged ? !isDamaged(port) : port.severity < kNearlyAsLossy * worst;
  });
  if (isEverywhere(lossy, used.size())) lossy = {lossyNetwork(lossy, counted(used.size(), "port"))};
  findings.insert(findings.end(), lossy.begin(), lossy.end());
}

}  // namespace

void findLoss(const Model& model, Findings& findings) {
  // A link that passes nothing sends all of it again.
  if (std::ranges::any_of(findings, [](const Finding& each) { return each.kind <= Kind::DeadLink; })) return;
  findTcpLoss(model, findings);
  findRdmaLoss(model, findings);
}

}  // namespace nccl_ucx::cli::diagnose
