#include "cli/top/json.h"

#include "cli/host/units.h"
#include "cli/top/job.h"
#include "cli/top/names.h"

namespace nccl_ucx::cli::top {
namespace {

Json numberOrNull(std::optional<double> number) {
  return number ? Json(*number) : Json();
}

Json jsonOf(const OnNode& onNode) {
  return onNode.pid == 0 ? Json() : Json{{"host", onNode.host}, {"pid", onNode.pid}};
}

Json jsonOf(const Place& place) {
  Json json;
  json["host"] = orNull(place.host);
  json["pid"] = place.pid == 0 ? Json() : Json(place.pid);
  json["rank"] = place.rank < 0 ? Json() : Json(place.rank);
  json["port"] = orNull(place.port);
  json["node"] = jsonOf(place.onNode);
  return json;
}

Json jsonOf(const std::optional<diagnose::Cpu>& cpu) {
  if (!cpu) return {};
  return {{"pausedShare", cpu->pausedShare},
          {"queuedShare", cpu->queuedShare},
          {"throttledShare", cpu->throttledShare},
          {"cores", cpu->cores}};
}

Json jsonOf(const Totals& totals) {
  Json json;
  json["sentBytes"] = totals.sentBytes;
  json["sentMessages"] = totals.sentMessages;
  json["receivedBytes"] = totals.receivedBytes;
  json["receivedMessages"] = totals.receivedMessages;
  json["sentWireBytes"] = totals.sentWireBytes;
  json["receivedWireBytes"] = totals.receivedWireBytes;
  json["sentPackets"] = totals.tcp.packets;
  json["retransmittedPackets"] = totals.tcp.retransmitted;
  json["sendingSeconds"] = secondsOf(totals.sendingTime);
  json["receivingSeconds"] = secondsOf(totals.receivingTime);
  json["pendingSeconds"] = secondsOf(totals.pendingTime);
  json["peerWaitSeconds"] = secondsOf(totals.peerWaitTime);
  json["failovers"] = totals.failovers;
  json["errors"] = totals.errors;
  return json;
}

Json jsonOf(const Link& link, const Job& job) {
  Json json = jsonOf(link.totals);
  json["port"] = link.port;
  json["homePort"] = link.homePort;
  json["peer"] = jsonOf(job.peerOf(link));
  json["state"] = nameOf(link.state);
  json["failure"] = orNull(link.failure);
  json["paths"]["open"] = link.openPaths;
  json["paths"]["connecting"] = link.connectingPaths;
  json["paths"]["broken"] = link.brokenPaths;
  json["sentBytesPerSecond"] = link.perSecond(&Totals::sentBytes);
  json["receivedBytesPerSecond"] = link.perSecond(&Totals::receivedBytes);
  json["speedBytesPerSecond"] = numberOrNull(link.sendSpeed());
  json["wireSpeedBytesPerSecond"] = numberOrNull(link.wireSpeed());
  json["retransmittedShare"] = numberOrNull(link.retransmittedShare());
  json["ackSeconds"] = numberOrNull(link.ackTime());
  json["networkShare"] = link.networkShare();
  json["lateShare"] = link.peerShare();
  json["waitsFor"] = mainWaitOf(link) ? Json(mainWaitOf(link)) : Json();
  Json& oldest = json["oldestRequest"];
  if (link.oldest.awaited == telemetry::Awaited::Nothing) return json;
  oldest["kind"] = telemetry::isSend(link.oldest.awaited) ? "send" : "receive";
  oldest["bytes"] = link.oldest.size;
  oldest["seconds"] = link.oldestSeconds();
  oldest["waitsFor"] = nameOf(link.oldest.awaited);
  return json;
}

Json jsonOf(const Process& process, const Job& job) {
  Json json;
  json["host"] = process.origin.host;
  json["pid"] = process.origin.pid;
  json["rank"] = process.origin.rank < 0 ? Json() : Json(process.origin.rank);
  json["node"] = jsonOf(process.onNode);
  json["job"] = orNull(process.origin.job);
  json["stopped"] = process.stopped;
  json["connectingSeconds"] = secondsOf(process.activity.connectingTime);
  json["cpu"] = jsonOf(process.cpu());
  json["ports"] = json["links"] = Json::array();
  for (const auto& [name, totals] : process.ports) json["ports"].emplace_back(jsonOf(totals))["name"] = name;
  std::vector<Link> links = process.links;
  std::ranges::stable_sort(links, isWorse);
  for (const Link& link : links) json["links"].push_back(jsonOf(link, job));
  return json;
}

}  // namespace

void addJson(const View& view, Json& document) {
  document["hosts"] = view.hosts;
  document["confinedHosts"] = view.confinedHosts;
  document["findings"] = document["processes"] = Json::array();
  for (const Finding& finding : view.findings) {
    Json& json = document["findings"].emplace_back();
    json["kind"] = finding.kindName();
    json["text"] = finding.text;
    json["job"] = orNull(finding.job);
    json[finding.to ? "from" : "process"] = jsonOf(finding.from);
    if (finding.to) json["to"] = jsonOf(*finding.to);
  }
  const Job all(view.processes);
  for (const Process& process : view.processes) document["processes"].push_back(jsonOf(process, all));
}

}  // namespace nccl_ucx::cli::top
