#pragma once

#include <cstdint>
#include <memory>

#include "base/file_descriptor.h"
#include "gpu/copier.h"

// The CUDA driver, loaded at run time if this build and this machine have one.
namespace nccl_ucx::gpu {

// False for a build without cuda.h, which cannot tell what memory it is given, and so takes none from a GPU.
bool isBuiltIn();

// These two initialise the driver.
bool isPresent();
bool exportsDmaBuf();

// Managed memory moves between the host and the GPU, so a NIC cannot pin it.
bool isManaged(const void* address);

struct DmaBuf {
  FileDescriptor file;
  uint64_t offset;  // of the range that was asked for
};

// These two work in the calling thread's context, and throw if they fail.
DmaBuf exportDmaBuf(const void* address, size_t size);
std::unique_ptr<Copier> makeCopier();

}  // namespace nccl_ucx::gpu
