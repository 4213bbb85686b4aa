#include "cli/host/vendor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>

#include "cli/host/nccl_conf.h"

namespace nccl_ucx::cli {

std::string Vendor::pluginFile(const std::string& plugin) const {
  const bool isFile = plugin.find('/') != std::string::npos || plugin.find(".so") != std::string::npos;
  return isFile ? plugin : "lib" + stem + "-net-" + plugin + ".so";
}

const Vendor& vendorOfMachine() {
  if (access("/dev/kfd", F_OK) != 0 || access("/dev/nvidiactl", F_OK) == 0) return kNvidia;
  try {
    loadHip();
    return kAmd;
  } catch (const std::runtime_error&) {
    return kNvidia;  // any AMD display adapter makes a /dev/kfd
  }
}

void* loadHip() {
  const std::string chosen = variable("ROCM_PATH");
  const std::string installed = (chosen.empty() ? "/opt/rocm" : chosen) + "/lib/";
  std::string firstError;
  for (const std::string& folder : {std::string(), installed}) {
    // The name without a number comes only with the development files.
    for (const char* number : {"", ".7", ".6", ".5"}) {
      const std::string file = folder + "libamdhip64.so" + number;
      if (void* hip = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL)) return hip;
      if (firstError.empty()) firstError = dlerror();
    }
  }
  throw std::runtime_error("RCCL and ROCm memory need AMD's HIP runtime, on the library path or in " +
                           installed + ": " + firstError);
}

}  // namespace nccl_ucx::cli
