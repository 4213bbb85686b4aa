#include "cli/host/launcher.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "cli/host/errors.h"
#include "cli/host/nccl_conf.h"

namespace nccl_ucx::cli {
namespace {

struct Launcher {
  const char* marker;
  const char* rank;
  const char* size;
  std::array<const char*, 2> job;
  const char* hosts;
};

// Slurm comes last, since mpirun inside a Slurm job starts its daemons with srun. A batch script has
// SLURM_PROCID and SLURM_NTASKS too, but no step.
constexpr std::array<Launcher, 3> kLaunchers = {{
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

}  // namespace

std::optional<Launch> detectLaunch() {
  for (const Launcher& launcher : kLaunchers) {
    if (variable(launcher.marker).empty()) continue;
    Launch launch{number(launcher.rank), number(launcher.size),
                  variable(launcher.job[0]) + "-" + variable(launcher.job[1]),
                  firstHost(variable(launcher.hosts))};
    if (launch.size < 2) return std::nullopt;
    if (launch.rank >= launch.size)
      throw UsageError(std::string("the launcher's ") + launcher.rank + " is not below its " + launcher.size);
    std::ranges::replace_if(
        launch.job, [](unsigned char c) { return !std::isalnum(c); }, '-');
    return launch;
  }
  return std::nullopt;
}

}  // namespace nccl_ucx::cli
