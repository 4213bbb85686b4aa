#include "cli/bench/json.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "cli/host/console.h"

namespace nccl_ucx::cli {

using Json = nlohmann::json;

static Json orNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

static void to_json(Json& json, const Participant& one) {
  json["name"] = one.name;
  json["path"] = orNull(one.path);
  json["table"] = one.path.empty() ? Json() : Json(one.table);
  json["device"] = orNull(one.device);
  json["settings"] = one.settings;
}

static void to_json(Json& json, const DeviceFinding& finding) {
  json["name"] = finding.device.name;
  json["kept"] = finding.kept;
  json["reason"] = orNull(finding.reason);
  if (!finding.kept) return;
  json["speedMbps"] = finding.device.speed;
  json["pciPath"] = orNull(finding.device.pciPath);
  json["cudaMemory"] = finding.device.cuda;
  json["gpuDirect"] = finding.gpuDirect;
  json["gpuDirectReason"] = orNull(finding.gpuDirectReason);
}

static void to_json(Json& json, const DeviceCheck& check) {
  json["device"] = check.device;
  json["memory"] = check.memory;
  json["messages"] = check.messages;
  json["bytes"] = check.bytes;
  json["error"] = orNull(check.error);
}

static void to_json(Json& json, const Comparison& comparison) {
  if (comparison.figures.empty()) return;
  const Work& work = comparison.work;
  const bool latency = work.pattern == Pattern::PingPong;
  json["pattern"] = latency ? "ping-pong" : work.pattern == Pattern::BothWays ? "both-ways" : "one-way";
  json["bytes"] = work.bytes;
  json["connections"] = work.connections;
  json["depth"] = work.depth;
  if (work.streams > 0) json["streams"] = {{"bytes", work.streamBytes}, {"connections", work.streams}};
  for (size_t i = 0; i < comparison.figures.size(); ++i) {
    const Figure& figure = comparison.figures[i];
    Json& result = json["results"][i];
    result[latency ? "medianMicroseconds" : "gigabytesPerSecond"] = figure.value;
    if (latency) result["p99Microseconds"] = figure.tail;
    if (work.streams > 0) result["streamGigabytesPerSecond"] = figure.streamRate;
    result["wrongBytes"] = comparison.checked ? Json(figure.wrongBytes) : Json();
    if (i > 0) result["ratio"] = comparison.ratio(i);
  }
}

static void to_json(Json& json, const SizeRow& row) {
  json["bytes"] = row.latency.work.bytes;
  json["latency"] = row.latency;
  json["oneWay"] = row.oneWay;
  json["bothWays"] = row.bothWays;
}

static void to_json(Json& json, const SuiteRow& row) {
  json = row.comparison;
  json["name"] = row.name;
}

static void to_json(Json& json, const ScaleRow& row) {
  json["name"] = row.name;
  json["unit"] = orNull(row.unit);
  json["description"] = row.description;
  json["values"] = row.values;
}

static void to_json(Json& json, const Link& link) {
  json["from"] = link.from;
  json["to"] = link.to;
  json["latency"] = link.latency;
  json["bandwidth"] = link.bandwidth;
  json["slow"] = link.slow;
  json["error"] = orNull(link.error);
}

static void to_json(Json& json, const Difference& difference) {
  json["node"] = difference.node;
  json["what"] = difference.what;
  json["value"] = difference.value;
  json["usual"] = difference.usual;
}

namespace {

void add(Json&, std::monostate) {}

void add(Json& json, const InfoReport& report) {
  json["plugin"]["path"] = orNull(report.plugin.path);
  json["plugin"]["name"] = orNull(report.plugin.name);
  json["plugin"]["version"] = orNull(report.pluginVersion);
  json["ucx"]["path"] = orNull(report.ucxPath);
  json["ucx"]["version"] = orNull(report.ucxVersion);
  json["gpuVendor"] = orNull(report.gpuVendor);
  json["library"] = report.library;
  json["ncclLoads"] = orNull(report.ncclLoads);
  json["devices"] = report.devices;
  json["tables"] = json["settings"] = json["ignored"] = Json::array();
  for (const int table : report.plugin.tables)
    json["tables"].push_back({{"version", table}, {"nccl", ncclReleases(table)}});
  for (const Finding& setting : report.settings) {
    json["settings"].push_back(
        {{"name", setting.name}, {"value", setting.value}, {"source", setting.reason}});
  }
  for (const Finding& variable : report.ignored)
    json["ignored"].push_back({{"name", variable.name}, {"reason", variable.reason}});
}

void add(Json& json, const CheckReport& report) {
  json["plugins"] = report.participants;
  json["checks"] = report.checks;
}

void add(Json& json, const BenchReport& report) {
  json["plugins"] = report.participants;
  json["nodes"] = report.nodes;
  json["memory"] = report.memory;
  json["sizes"] = report.sizes;
  json["rows"] = report.rows;
  json["geometricMeans"] = report.geometricMeans;
  json["geometricMeansWithoutStream4k"] = report.geometricMeansWithoutStream4k;
  json["ranks"] = report.ranks > 0 ? Json(report.ranks) : Json();
  json["scale"] = report.scale;
  json["links"] = report.links;
  json["slowNodes"] = report.slowNodes;
  json["differences"] = report.differences;
}

void add(Json& json, const ReplayReport& report) {
  json["plugins"] = report.participants;
  json["ranks"] = report.ranks;
  json["connections"] = report.connections;
  json["messages"] = report.messages;
  json["bytes"] = report.bytes;
  json["skippedTransfers"] = report.skippedTransfers;
  json["recordedSeconds"] = report.recordedSeconds;
  json["results"] = Json::array();
  for (size_t i = 0; i < report.figures.size(); ++i) {
    const Figure& figure = report.figures[i];
    Json& result = json["results"][i];
    result["seconds"] = figure.value;
    result["wrongBytes"] = report.checked ? Json(figure.wrongBytes) : Json();
    if (i > 0) result["ratio"] = figure.value / report.figures[0].value;
  }
}

}  // namespace

void printJson(const std::string& command, const Report& report, int exitCode) {
  Json json;
  json["command"] = orNull(command);
  json["version"] = NCCL_UCX_VERSION;
  json["ok"] = exitCode == 0;
  json["warnings"] = console::warnings();
  json["errors"] = console::errors();
  std::visit([&](const auto& results) { add(json, results); }, report);
  std::puts(json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace).c_str());
}

}  // namespace nccl_ucx::cli
