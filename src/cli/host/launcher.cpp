#include "cli/host/launcher.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "cli/host/errors.h"
#include "cli/host/nccl_conf.h"
#include "cli/host/tcp.h"

namespace nccl_ucx::cli {
namespace {

struct Launcher {
  const char* marker;
  const char* rank;
  const char* size;
  std::array<const char*, 2> job;
  const char* hosts;
};

// The innermost comes first: srun or mpirun may start torchrun, and mpirun inside a Slurm job starts its
// daemons with srun. A marker is a variable that only the launcher sets. RANK and WORLD_SIZE are preset in
// many pods, and a batch script has SLURM_PROCID and SLURM_NTASKS.
constexpr std::array<Launcher, 4> kLaunchers = {{
    {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}, "MASTER_ADDR"},
    {"OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     {"PMIX_NAMESPACE", "SLURM_JOB_ID"},
     ""},
    {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", {"PBS_JOBID", "SLURM_JOB_ID"}, ""},  // MPICH and Intel MPI
    {"SLURM_STEP_NUM_TASKS",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     "SLURM_STEP_NODELIST"},
}};

int number(const char* name) {
  const std::string text = variable(name);
  int value = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0) {
    throw UsageError(std::string("the launcher's ") + name + " is '" + text + "', which is not a number");
  }
  return value;
}

// "r[1-2]n[07-09,12],login" gives "r1n07".
std::string firstHost(std::string_view list) {
  if (list.find(':') != std::string_view::npos) return parseEndpoint(std::string(list), 0).host;  // IPv6
  std::string host;
  bool inRange = false;
  bool skipping = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      inRange = c == '[';
      skipping = false;
    } else if (inRange && (c == ',' || c == '-')) {
      skipping = true;
    } else if (c == ',') {
      break;
    } else if (!skipping) {
      host += c;
    }
  }
  return host;
}

// Jobs that share a node get different ports. All are below torchrun's defaults, 29400 and 29500, and so
// below the kernel's ephemeral ports too.
int portOfJob(const std::string& job) {
  unsigned hash = 0;
  for (const unsigned char c : job) hash = hash * 31 + c;
  return 20000 + static_cast<int>(hash % 9000);
}

void choosePort(Launch& launch, int wanted) {
  launch.masterPort = static_cast<int>(parseInteger(cleaned(variable("MASTER_PORT"))).value_or(0));
  launch.port = wanted == launch.masterPort ? wanted + 1 : wanted;
}

}  // namespace

std::optional<Launch> detectLaunch() {
  for (const Launcher& launcher : kLaunchers) {
    if (variable(launcher.marker).empty()) continue;
    Launch launch{number(launcher.rank), number(launcher.size),
                  variable(launcher.job[0]) + "-" + variable(launcher.job[1]),
                  firstHost(cleaned(variable(launcher.hosts)))};
    if (launch.size < 2) return std::nullopt;
    if (launch.rank >= launch.size)
      throw UsageError(std::string("the launcher's ") + launcher.rank + " is not below its " + launcher.size);
    std::ranges::replace_if(
        launch.job, [](unsigned char c) { return !std::isalnum(c); }, '-');
    choosePort(launch, portOfJob(launch.job));
    return launch;
  }
  return std::nullopt;
}

Launch launchByHand(int rank, int size) {
  Launch launch{rank, size, "size-" + std::to_string(size), firstHost(cleaned(variable("MASTER_ADDR")))};
  choosePort(launch, kDefaultPort);
  return launch;
}

}  // namespace nccl_ucx::cli
