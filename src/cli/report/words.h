#pragma once

#include <string>
#include <vector>

#include "cli/report/job.h"

// Names and quantities, as the report writes them.
namespace nccl_ucx::cli::report {

std::string addressOf(const Process& process);    // "node1:4321"
std::string nameOf(const Process& process);       // "rank 3 (node1:4321)", or its address
std::string nameOf(const Job& job, LinkEnd end);  // "rank 3 (node1:4321) on eth0"
std::string deviceOf(const Job& job, LinkEnd end);
std::string faultText(const TracedFault& fault);
bool isRecovery(const TracedFault& fault);
// Cut to about `length` characters, with "..." in the middle.
std::string shortened(const std::string& text, size_t length);

std::string counted(uint64_t count, const std::string& noun);  // "1 link", "1,024 links"
std::string grouped(uint64_t count);                           // "1,024"
std::string someOf(const std::vector<std::string>& names);     // "a, b, c and 7 more"
std::string numberText(double value);                          // three significant digits
std::string bytesText(double bytes);                           // powers of 1,000
std::string speedText(double bytesPerMicrosecond);             // in bytes a second, as in top and bench
std::string timeText(double microseconds);
std::string percentText(double share);

}  // namespace nccl_ucx::cli::report
