#pragma once

#include "cli/bench/results.h"
#include "cli/control/options.h"

// The results as people read them. As in nccl-tests, the bench starts every line but a row of figures with
// '#'.
namespace nccl_ucx::cli {

void printInfo(const InfoReport& report);

void printParticipants(const std::vector<Participant>& participants);
void printCheck(const DeviceCheck& check);

void printSizeHeading(const BenchReport& report, const Options& options);
void printSizeRow(const SizeRow& row);
void printSizeFooter(const BenchReport& report);

void printSuiteHeading(const BenchReport& report, const Options& options);
void printSuiteRow(const SuiteRow& row);
void printGeometricMeans(const BenchReport& report);

void printScaleHeading(const BenchReport& report, const Options& options);
void printScaleRow(const ScaleRow& row);

void printLinkHeading(const BenchReport& report, const Options& options);
void printLink(const Link& link);

void printReplayHeading(const ReplayReport& report);
void printReplayResult(const ReplayReport& report);

}  // namespace nccl_ucx::cli
