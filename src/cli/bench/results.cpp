#include "cli/bench/results.h"

namespace nccl_ucx::cli {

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

void addMembers(Json& json, const BenchReport& report) {
  json["plugins"] = report.participants;
  json["nodes"] = report.nodes;
  json["memory"] = report.memory;
  json["payload"] = report.payload;
  json["sizes"] = report.sizes;
  json["rows"] = report.rows;
  json["geometricMeans"] = report.geometricMeans;
  json["geometricMeansWithoutStream4k"] = report.geometricMeansWithoutStream4k;
  json["ranks"] = report.ranks > 0 ? Json(report.ranks) : Json();
  json["scale"] = report.scale;
  json["links"] = report.links;
  json["slowNodes"] = report.slowNodes;
  json["findings"] = report.findings;
  json["differences"] = report.differences;
}

}  // namespace nccl_ucx::cli
