// librocm_smi64: one GPU, at the PCI address that HIP gives.

#include <cstdint>
#include <cstdlib>

extern "C" {

struct SmiVersion {
  uint32_t major;
  uint32_t minor;
  uint32_t patch;
  const char* build;
};

// meson.build gives it the names of the questions about links between GPUs.
void rsmiUnmodelled() {
  std::abort();
}

int rsmi_init(uint64_t /*flags*/) {
  return 0;
}

int rsmi_version_get(SmiVersion* version) {
  *version = {5, 0, 0, "stand-in"};
  return 0;
}

int rsmi_num_monitor_devices(uint32_t* count) {
  *count = 1;
  return 0;
}

int rsmi_dev_pci_id_get(uint32_t /*device*/, uint64_t* id) {
  *id = 0xee00;
  return 0;
}
}
