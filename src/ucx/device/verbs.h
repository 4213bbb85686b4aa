#pragma once

#include <string>
#include <vector>

// What UCT does not tell of the RDMA adapters. libibverbs is loaded at run time, since a host may lack it.
namespace nccl_ucx::ucx::verbs {

// In libibverbs's order.
std::vector<std::string> adapters();
bool canOpen(const std::string& adapter);
// The PCI function of the adapter's Data Direct interface, as in "0009:01:00.0". Empty if it has none.
std::string dataDirectFunction(const std::string& adapter);

}  // namespace nccl_ucx::ucx::verbs
