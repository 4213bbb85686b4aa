#include "cli/control/network_meter.h"

#include <filesystem>

#include "base/port_name.h"
#include "base/text.h"

namespace nccl_ucx::cli {

Counted countNetwork(const std::string& device) {
  namespace fs = std::filesystem;
  Counted counted;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd"))
    counted.tcp += telemetry::readSocket(std::stoi(entry.path().filename()));
  std::error_code absent;
  for (const auto& adapter : fs::directory_iterator("/sys/class/infiniband", absent)) {
    for (const auto& number : fs::directory_iterator(adapter.path() / "ports", absent)) {
      const std::string port = adapter.path().filename().string() + ":" + number.path().filename().string();
      for (const std::string_view member : split(device, '+')) {
        if (member == port || isNameOfPort(member, port)) counted.nic += telemetry::readNic("/sys", port);
      }
    }
  }
  return counted;
}

}  // namespace nccl_ucx::cli
