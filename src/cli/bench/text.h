#pragma once

#include "cli/bench/options.h"
#include "cli/bench/results.h"

// The results as people read them. As in nccl-tests, the bench starts every line but a row of figures with
// '#'.
namespace nccl_ucx::cli {

void printSizeHeading(const BenchReport& report, const BenchOptions& options);
void printSizeRow(const SizeRow& row);
void printSizeFooter(const BenchReport& report);

void printSuiteHeading(const BenchReport& report, const BenchOptions& options);
void printSuiteRow(const SuiteRow& row);
void printGeometricMeans(const BenchReport& report);

void printScaleHeading(const BenchReport& report, const BenchOptions& options);
void printScaleRow(const ScaleRow& row);

void printLinkHeading(const BenchReport& report, const BenchOptions& options);
void printLink(const Link& link);

}  // namespace nccl_ucx::cli
