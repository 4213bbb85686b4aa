#pragma once

#include <vector>

#include "net/cm/router.h"
#include "net/cm/side.h"

// How a listener pairs its ports with a caller's.
namespace nccl_ucx::net::cm {

// One rail at least. Throws if the two sides' settings do not agree.
std::vector<oob::RailInfo> pairPorts(const oob::Connect& call, const Side& side, const Router& router);
// One at most, for a lone rail to move to.
std::vector<oob::RailInfo> pairStandbys(const oob::Connect& call, const Side& side, const Router& router,
                                        const std::vector<oob::RailInfo>& rails);

}  // namespace nccl_ucx::net::cm
