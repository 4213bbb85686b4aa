#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kLongestFaultText = 400;

}  // namespace

std::string addressOf(const Process& process) {
  return shortened(process.host) + ":" + std::to_string(process.pid);
}

std::string nameOf(const Process& process) {
  if (!process.rank) return addressOf(process);
  return "rank " + std::to_string(*process.rank) + " (" + addressOf(process) + ")";
}

std::string nameOf(const Job& job, LinkEnd end) {
  return nameOf(job.processes[end.process]) + (end.device == 0 ? "" : " on " + deviceOf(job, end));
}

std::string deviceOf(const Job& job, LinkEnd end) {
  return shortened(job.devices[end.device]);
}

std::string faultText(const TracedFault& fault) {
  std::string text = shortened(fault.name);
  if (!fault.device.empty()) text += " on " + shortened(fault.device);
  if (!fault.peerName.empty()) text += ", peer " + shortened(fault.peerName);
  return fault.text.empty() ? text : text + ": " + shortened(fault.text, kLongestFaultText);
}

bool isRecovery(const TracedFault& fault) {
  return fault.name == "link back";
}

}  // namespace nccl_ucx::cli::report
