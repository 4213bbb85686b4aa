#pragma once

#include "cli/control/options.h"
#include "cli/control/protocol.h"

namespace nccl_ucx::cli {

// What the results say of a candidate.
struct Participant {
  std::string name;
  std::string path;  // empty: bare sockets
  int table = 0;
  std::string device;
  std::vector<std::string> settings;
};

Participant describe(const Loaded& loaded, const Candidate& candidate, const std::string& device);

// Its name in a table. Two candidates may be one plugin with different settings.
std::string label(const std::vector<Participant>& participants, size_t index);

void printParticipants(const std::vector<Participant>& participants);
void to_json(Json& json, const Participant& one);

}  // namespace nccl_ucx::cli
