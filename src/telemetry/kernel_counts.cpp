#include "telemetry/kernel_counts.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace nccl_ucx::telemetry {

NicCounts readNic(const std::string& sysfs, const std::string& port) {
  const size_t colon = port.rfind(':');
  std::string folder = sysfs + "/class/net/" + port + "/statistics/";
  const auto sum = [&](std::initializer_list<const char*> names) {
    uint64_t total = 0;
    for (const char* name : names) {
      if (uint64_t count = 0; std::ifstream(folder + name) >> count) total += count;
    }
    return total;
  };
  if (colon == std::string::npos) return {.bytes = sum({"tx_bytes", "rx_bytes"})};
  folder = sysfs + "/class/infiniband/" + port.substr(0, colon) + "/ports/" + port.substr(colon + 1) + "/";
  return {4 * sum({"counters/port_xmit_data", "counters/port_rcv_data"}),  // these count words
          sum({"counters/port_xmit_packets", "counters/port_rcv_packets"}),
          sum({"hw_counters/packet_seq_err", "hw_counters/local_ack_timeout_err",
               "hw_counters/implied_nak_seq_err", "hw_counters/out_of_sequence"}),
          sum({"counters/port_rcv_errors", "counters/symbol_error", "hw_counters/rx_icrc_encapsulated"}),
          sum({"counters/port_xmit_wait", "hw_counters/np_ecn_marked_roce_packets",
               "hw_counters/rp_cnp_handled"})};
}

TcpCounts readSocket(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return {info.tcpi_data_segs_out,
          info.tcpi_total_retrans - std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans)};
}

CpuCounts readCpu(uint32_t pid, const std::string& root) {
  namespace fs = std::filesystem;
  const std::string process = root + "/proc/" + (pid == 0 ? "self" : std::to_string(pid));
  CpuCounts counts;
  std::error_code gone;
  for (fs::directory_iterator thread(process + "/task", gone); thread != fs::directory_iterator();
       thread.increment(gone)) {
    if (uint64_t running = 0, queued = 0; std::ifstream(thread->path() / "schedstat") >> running >> queued)
      counts += CpuCounts{running / 1000, queued / 1000};
  }
  // A line is ID:CONTROLLERS:PATH, with no controllers in version 2. The quota may be that of a parent.
  std::ifstream groups(process + "/cgroup");
  for (std::string id, controllers, path;
       getline(getline(getline(groups, id, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (fs::path group = path;; group = group.parent_path()) {
      std::map<std::string, uint64_t> figures;
      std::ifstream file(root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") +
                         group.string() + "/cpu.stat");
      for (std::string name; file >> name;) file >> figures[name];
      if (figures["nr_throttled"] > counts.throttledPeriods) {
        counts.periods = figures["nr_periods"];
        counts.throttledPeriods = figures["nr_throttled"];
      }
      if (!group.has_relative_path()) break;
    }
  }
  return counts;
}

uint32_t countCores(uint32_t pid) {
  cpu_set_t allowed;
  return sched_getaffinity(static_cast<pid_t>(pid), sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

}  // namespace nccl_ucx::telemetry
