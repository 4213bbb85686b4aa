#pragma once

#include <cstddef>
#include <string>

// UCX aborts the process, or stops listening, when it runs out of descriptors or address space. These checks
// come before the calls that need them, and throw "WHAT: ..." with the limit to raise.
namespace nccl_ucx {

void requireDescriptors(size_t count, const std::string& what);
void requireAddressSpace(size_t bytes, const std::string& what);

}  // namespace nccl_ucx
