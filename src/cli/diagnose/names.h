#pragma once

#include "cli/diagnose/model.h"

// What findings call things. Names come from peers and files, so they are cut to a sensible length.
namespace nccl_ucx::cli::diagnose {

// "rank 3 (node7, process 4242)", or "rank 3 (pod3, process 17; PID 4242 on node7)"
std::string nameOf(const Rank& rank);
// "rank 3", or "process 4242"
std::string shortNameOf(const Rank& rank);
std::string hostOf(const Rank& rank);
// "eth0 of node7"
std::string portOf(const Model& model, End end);
// "the link from eth0 of node7 to eth0 of node8", with the processes if the hosts do not tell them apart.
std::string linkOf(const Model& model, End from, End to);

// "a, b, c and 7 more"
std::string someOf(const std::vector<std::string>& names, size_t most = 4);
// Cut to about `length` characters, with "..." in the middle.
std::string shortened(const std::string& text, size_t length = 80);

}  // namespace nccl_ucx::cli::diagnose
