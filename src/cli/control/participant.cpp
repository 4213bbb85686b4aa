#include "cli/control/participant.h"

#include "cli/host/format.h"

namespace nccl_ucx::cli {

Participant describe(const Loaded& loaded, const Candidate& candidate, const std::string& device) {
  return {loaded.name, loaded.path, loaded.table, device, candidate.settings};
}

std::string label(const std::vector<Participant>& participants, size_t index) {
  const bool repeated = index > 0 && participants[index].name == participants[0].name;
  return participants[index].name + (repeated ? "(2)" : "");
}

void printParticipants(const std::vector<Participant>& participants) {
  for (size_t i = 0; i < participants.size(); ++i) {
    const Participant& one = participants[i];
    std::string text = one.path.empty() ? "plain TCP sockets" : fmt::format("{} (v{})", one.path, one.table);
    if (!one.device.empty()) text += " on " + one.device;
    for (const std::string& setting : one.settings) text += " " + setting;
    printLine("# {}: {}", label(participants, i), text);
  }
}

void to_json(Json& json, const Participant& one) {
  json["name"] = one.name;
  json["path"] = orNull(one.path);
  json["table"] = one.path.empty() ? Json() : Json(one.table);
  json["device"] = orNull(one.device);
  json["settings"] = one.settings;
}

}  // namespace nccl_ucx::cli
