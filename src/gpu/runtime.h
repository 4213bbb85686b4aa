#pragma once

#include <cstdint>
#include <memory>

#include "base/file_descriptor.h"
#include "gpu/copier.h"

namespace nccl_ucx::gpu {

enum class Vendor : uint8_t { Nvidia, Amd };

struct DmaBuf {
  FileDescriptor file;
  uint64_t offset;  // of the range that was asked for
};

// A vendor's GPU runtime. None is linked, and any thread may call.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Vendor vendor() const = 0;
  // False for CUDA in a build without cuda.h, which cannot tell what memory it is given, and so takes none
  // from a GPU.
  virtual bool isBuiltIn() const { return true; }

  // These two initialise the driver.
  virtual bool isPresent() const = 0;
  virtual bool exportsDmaBuf() const = 0;

  // Managed memory moves between the host and the GPU, so a NIC cannot pin it.
  virtual bool isManaged(const void* address) const = 0;

  // The rest work on the calling thread's GPU, and throw if they fail.
  // `overPcie` maps it for a NIC that comes by PCIe, as Data Direct does, where the GPU has another way in.
  virtual DmaBuf exportDmaBuf(const void* address, size_t size, bool overPcie) const = 0;
  virtual std::unique_ptr<Copier> makeCopier() const = 0;
  // Memory like that of the caller's network buffers, for a trial registration. Null if the vendor needs no
  // trial, because UCX can tell what a NIC takes.
  virtual std::shared_ptr<void> allocateForTrial(size_t /*size*/) const { return nullptr; }
};

// RCCL calls its memory NCCL_PTR_CUDA too, and a host may have both vendors' drivers. So the runtime is ROCm
// if the library that holds `caller` links HIP, and otherwise CUDA. If the program itself holds it, HIP must
// also find a GPU. Throws if the process has already chosen the other.
void chooseRuntime(const void* caller);
// CUDA until one is chosen.
const Runtime& runtime();

}  // namespace nccl_ucx::gpu
