#include "cli/replay/results.h"

#include "cli/host/format.h"

namespace nccl_ucx::cli {

void printReplayHeading(const ReplayReport& report) {
  printParticipants(report.participants);
  printLine("# {} ranks, {} connections, {} messages, {}", report.ranks, report.connections, report.messages,
            sizeText(report.bytes));
  printLine("# The recorded time includes the job's computation; a replay waits only for the network");
  printLine("#");
  printLine("# {:<10} {:>12} {:>13} {:>7}", "", "time (ms)", "of recorded", "#wrong");
  printLine("{:<12} {:>12.3f}", "recorded", report.recordedSeconds * 1e3);
}

void printReplayResult(const ReplayReport& report) {
  const auto& figures = report.figures;
  for (size_t i = 0; i < figures.size(); ++i) {
    printLine("{:<12} {:>12.3f} {:>12.1f}% {:>7}", label(report.participants, i), figures[i].seconds * 1e3,
              figures[i].seconds / report.recordedSeconds * 100,
              report.checked ? std::to_string(figures[i].wrongBytes) : "N/A");
  }
  if (figures.size() < 2) return;
  printLine("# {} is {:.2f} times as fast as {}", label(report.participants, 0),
            figures[1].seconds / figures[0].seconds, label(report.participants, 1));
}

void addMembers(Json& json, const ReplayReport& report) {
  json["plugins"] = report.participants;
  json["ranks"] = report.ranks;
  json["connections"] = report.connections;
  json["messages"] = report.messages;
  json["bytes"] = report.bytes;
  json["skippedTransfers"] = report.skippedTransfers;
  json["recordedSeconds"] = report.recordedSeconds;
  json["results"] = Json::array();
  for (size_t i = 0; i < report.figures.size(); ++i) {
    const ReplayFigure& figure = report.figures[i];
    Json& result = json["results"][i];
    result["seconds"] = figure.seconds;
    result["wrongBytes"] = report.checked ? Json(figure.wrongBytes) : Json();
    if (i > 0) result["ratio"] = figure.seconds / report.figures[0].seconds;
  }
}

}  // namespace nccl_ucx::cli
