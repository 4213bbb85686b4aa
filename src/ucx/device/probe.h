#pragma once

#include <string>
#include <vector>

#include "base/settings.h"

namespace nccl_ucx::ucx {

// What UCX can do on one port or interface.
struct Resource {
  std::string device;
  std::vector<std::string> transports;
  bool peerMemory = false;  // registers GPU memory by its address
  bool dmaBuf = false;      // registers a DMA-BUF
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
  virtual bool isBuiltWithCuda() const = 0;
  virtual bool hasGpu() const = 0;
  // Whether the GPU and its driver can export memory as a DMA-BUF.
  virtual bool exportsDmaBuf() const = 0;
};

class UctProbe final : public Probe {
 public:
  explicit UctProbe(const Environment& environment) : environment_(environment) {}
  std::vector<Resource> rdmaPorts(const std::string& adapter) const override;
  std::string dataDirectFunction(const std::string& adapter) const override;
  std::vector<std::string> verbsAdapters() const override;
  bool verbsCanOpen(const std::string& adapter) const override;
  bool isBuiltWithCuda() const override;
  bool hasGpu() const override;
  bool exportsDmaBuf() const override;

 private:
  const Environment& environment_;
};

}  // namespace nccl_ucx::ucx
