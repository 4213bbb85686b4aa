#pragma once

#include <string_view>

namespace nccl_ucx {

// Sends the calls that one shared object makes to an imported function to `replacement` instead, which must
// never be unloaded. The object is the one that holds `inside`. False if it imports no such function.
bool redirectImport(const void* inside, std::string_view function, const void* replacement);

}  // namespace nccl_ucx
