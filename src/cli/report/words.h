#pragma once

#include <string>
#include <vector>

#include "cli/diagnose/names.h"
#include "cli/host/units.h"
#include "cli/report/job.h"

// Names and quantities, as the report writes them.
namespace nccl_ucx::cli::report {

using diagnose::shortened;
using diagnose::someOf;

std::string addressOf(const Process& process);    // "node1:4321"
std::string nameOf(const Process& process);       // "rank 3 (node1:4321)", or its address
std::string nameOf(const Job& job, LinkEnd end);  // "rank 3 (node1:4321) on eth0"
std::string deviceOf(const Job& job, LinkEnd end);
std::string faultText(const TracedFault& fault);
bool isRecovery(const TracedFault& fault);

// These two take microseconds.
inline std::string speedText(double bytesPerMicrosecond) {
  return rateText(1e6 * bytesPerMicrosecond);
}
inline std::string timeText(double microseconds) {
  return secondsText(microseconds / 1e6);
}

}  // namespace nccl_ucx::cli::report
