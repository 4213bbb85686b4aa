#include "cli/report/words.h"

#include <initializer_list>

#include "base/text.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kLongestName = 80;
constexpr size_t kLongestFaultText = 400;
constexpr size_t kMostNamesListed = 4;

std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return numberText(value) + " " + *unit;
}

}  // namespace

std::string addressOf(const Process& process) {
  return shortened(process.host, kLongestName) + ":" + std::to_string(process.pid);
}

std::string nameOf(const Process& process) {
  if (!process.rank) return addressOf(process);
  return "rank " + std::to_string(*process.rank) + " (" + addressOf(process) + ")";
}

std::string nameOf(const Job& job, LinkEnd end) {
  return nameOf(job.processes[end.process]) + (end.device == 0 ? "" : " on " + deviceOf(job, end));
}

std::string deviceOf(const Job& job, LinkEnd end) {
  return shortened(job.devices[end.device], kLongestName);
}

std::string faultText(const TracedFault& fault) {
  std::string text = shortened(fault.name, kLongestName);
  if (!fault.device.empty()) text += " on " + shortened(fault.device, kLongestName);
  if (!fault.peerName.empty()) text += ", peer " + shortened(fault.peerName, kLongestName);
  return fault.text.empty() ? text : text + ": " + shortened(fault.text, kLongestFaultText);
}

bool isRecovery(const TracedFault& fault) {
  return fault.name == "link back";
}

std::string shortened(const std::string& text, size_t length) {
  if (text.size() <= length) return text;
  const auto startOfCharacter = [&](size_t at) {
    while (at > 0 && (text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const size_t half = (length - 3) / 2;
  return text.substr(0, startOfCharacter(half)) + "..." + text.substr(startOfCharacter(text.size() - half));
}

std::string counted(uint64_t count, const std::string& noun) {
  return grouped(count) + " " + noun + (count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string grouped(uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return grouped(count / 1000) + formatted(",%03d", static_cast<int>(count % 1000));
}

std::string someOf(const std::vector<std::string>& names) {
  if (names.size() <= kMostNamesListed) return joined(names, ", ");
  const size_t listed = kMostNamesListed - 1;
  return joined({names.begin(), names.begin() + listed}, ", ") + " and " + grouped(names.size() - listed) +
         " more";
}

std::string numberText(double value) {
  return formatted(value < 999.5 ? "%.3g" : "%.0f", value);
}

std::string bytesText(double bytes) {
  return scaled(bytes, {"B", "kB", "MB", "GB", "TB", "PB"});
}

std::string speedText(double bytesPerMicrosecond) {
  return bytesText(1e6 * bytesPerMicrosecond) + "/s";
}

std::string timeText(double microseconds) {
  return scaled(microseconds, {"µs", "ms", "s"});
}

std::string percentText(double share) {
  return formatted(share > 0 && share < 0.0995 ? "%.1f%%" : "%.0f%%", 100 * share);
}

}  // namespace nccl_ucx::cli::report
