#pragma once

// NCCL's net plugin ABI, v5 to v12. Each version's header includes the one before it.
#include "nccl/net_v12.h"
