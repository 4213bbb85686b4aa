#pragma once

#include "cli/bench/mesh.h"
#include "cli/bench/results.h"

namespace nccl_ucx::cli {

// What communicators and peers cost under traffic, for each candidate. Calls `add` as each row is known.
void measureMeshCosts(const MeshSite& site, const std::function<void(ScaleRow)>& add);

}  // namespace nccl_ucx::cli
