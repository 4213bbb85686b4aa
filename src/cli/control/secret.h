#pragma once

#include <string>

#include "cli/host/json.h"

// What a process that connects shows to be let in. Like all other traffic, it is not encrypted.
namespace nccl_ucx::cli {

Json packSecret(const std::string& secret);

// Why the other side is not let in; empty if it is. An empty secret is none.
std::string checkSecret(const std::string& own, const Json& shown);

}  // namespace nccl_ucx::cli
