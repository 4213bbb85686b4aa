#pragma once

#include <array>

#include "cli/commands/command.h"

namespace nccl_ucx::cli {

std::unique_ptr<Command> makeRun(CLI::App& program);
std::unique_ptr<Command> makeEnv(CLI::App& program);
std::unique_ptr<Command> makeInfo(CLI::App& program);
std::unique_ptr<Command> makeCheck(CLI::App& program);
std::unique_ptr<Command> makeBench(CLI::App& program);
std::unique_ptr<Command> makeTop(CLI::App& program);
std::unique_ptr<Command> makeReport(CLI::App& program);
std::unique_ptr<Command> makeReplay(CLI::App& program);

// In the order of --help.
inline constexpr std::array kCommands = {makeRun,   makeEnv, makeInfo,   makeCheck,
                                         makeBench, makeTop, makeReport, makeReplay};

}  // namespace nccl_ucx::cli
