#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "gpu/runtime.h"

namespace nccl_ucx::ucx {

// What UCX can do on one port or interface.
struct Resource {
  std::string device;
  std::vector<std::string> transports;
  bool peerMemory = false;  // registers GPU memory by its address
  bool dmaBuf = false;      // registers a DMA-BUF
};

// How an adapter fared when it registered some GPU memory. Each is empty for success, and otherwise says why
// not.
struct GpuTrial {
  std::string peerMemoryError;
  std::string dmaBufError;
};

// The questions that discovery puts to UCX and the GPU's driver. Each opens only what it needs, since that is
// what takes time.
class Probe {
 public:
  virtual ~Probe() = default;
  // Empty if UCX cannot open the adapter.
  virtual std::vector<Resource> rdmaPorts(const std::string& adapter) const = 0;
  // The PCI function of the adapter's Data Direct interface, if UCX has found one in `rdmaPorts`.
  virtual std::string dataDirectFunction(const std::string& adapter) const = 0;
  // These two ask libibverbs, as NCCL's own transport does.
  virtual std::vector<std::string> verbsAdapters() const = 0;
  virtual bool verbsCanOpen(const std::string& adapter) const = 0;
  virtual gpu::Vendor gpuVendor() const = 0;
  virtual bool isBuiltForGpu() const = 0;
  virtual bool hasGpu() const = 0;
  // Whether the GPU and its driver can export memory as a DMA-BUF.
  virtual bool exportsDmaBuf() const = 0;
  // Empty for a vendor that needs no trial. Throws if the GPU gives no memory to try.
  virtual std::optional<GpuTrial> tryGpuMemory(const std::string& adapter, bool withDmaBuf) const = 0;
};

class UctProbe final : public Probe {
 public:
  explicit UctProbe(const Environment& environment) : environment_(environment) {}
  std::vector<Resource> rdmaPorts(const std::string& adapter) const override;
  std::string dataDirectFunction(const std::string& adapter) const override;
  std::vector<std::string> verbsAdapters() const override;
  bool verbsCanOpen(const std::string& adapter) const override;
  gpu::Vendor gpuVendor() const override { return gpu::runtime().vendor(); }
  bool isBuiltForGpu() const override { return gpu::runtime().isBuiltIn(); }
  bool hasGpu() const override { return gpu::runtime().isPresent(); }
  bool exportsDmaBuf() const override { return gpu::runtime().exportsDmaBuf(); }
  std::optional<GpuTrial> tryGpuMemory(const std::string& adapter, bool withDmaBuf) const override;

 private:
  const Environment& environment_;
};

}  // namespace nccl_ucx::ucx
