#pragma once

#include <deque>

#include "cli/control/node.h"

// How a coordinator and the nodes on other machines find each other. Whoever dials speaks first, and the two
// exchange Hello.
namespace nccl_ucx::cli {

// --listen: waits for one coordinator, however long, and serves it.
Goodbye serveListener(const Options& options, const NodeSetup& setup);
// --connect: adds the listener's node.
void joinListener(const Options& options, const NodeSetup& setup, std::deque<Node>& nodes);

// Under a launcher, rank 0 adds every rank that turns up in time, and reports the others as an error.
void gatherRanks(const Options& options, const NodeSetup& setup, std::deque<Node>& nodes);
// The other ranks serve it.
void serveRank(const Options& options, const NodeSetup& setup);

}  // namespace nccl_ucx::cli
