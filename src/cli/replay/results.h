#pragma once

#include "cli/control/participant.h"

namespace nccl_ucx::cli {

struct ReplayFigure {
  double seconds = 0;  // the median over the rounds
  uint64_t wrongBytes = 0;
};

struct ReplayReport {
  std::vector<Participant> participants;
  uint64_t ranks = 0;
  uint64_t connections = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t skippedTransfers = 0;
  double recordedSeconds = 0;
  bool checked = false;
  std::vector<ReplayFigure> figures;  // one for each participant
};

void printReplayHeading(const ReplayReport& report);
void printReplayResult(const ReplayReport& report);
void addMembers(Json& json, const ReplayReport& report);

}  // namespace nccl_ucx::cli
