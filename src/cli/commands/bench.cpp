#include "cli/bench/run.h"
#include "cli/commands/commands.h"
#include "cli/commands/plugin_arguments.h"
#include "cli/commands/rendezvous_arguments.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kBenchExamples = R"(Examples:
  nccl-ucx bench -b 8 -e 64M -f 4                   two processes on this machine
  nccl-ucx bench --listen                           on node1, and then
  nccl-ucx bench --connect node1                    on node2
  srun -N 8 nccl-ucx bench                          find bad links and nodes that differ
  nccl-ucx bench --rank $RANK --size 8              the same, in each of eight pods
  nccl-ucx bench --suite --against ofi              compare with libnccl-net-ofi.so
  nccl-ucx bench --against NCCL_NET_UCX_FLOWS=1     compare with another setting
  nccl-ucx bench --device 0+1 --against-device 0    compare two fused ports with one)";

uint64_t parseSize(const std::string& text, const std::string& flag) {
  const int64_t bytes = parseBytes(cleaned(text)).value_or(-1);
  if (bytes < 0) throw UsageError(flag + ": '" + text + "' is not a size such as 8, 64K, 1.5M or 1G");
  if (bytes > int64_t{NCCL_MAX_NET_SIZE})
    throw UsageError(flag + ": " + text + " is more than 1G, the largest message that NCCL sends");
  return bytes;
}

class BenchCommand final : public Command {
 public:
  explicit BenchCommand(CLI::App& program);

  std::optional<Launch> findLaunch() const override {
    return app.count("--listen") || app.count("--connect") ? std::nullopt : rendezvous_.findLaunch();
  }
  void prepare() override;
  void run() override { runBench(options_, report_); }
  void addJson(Json& document) const override { addMembers(document, report_); }

 private:
  BenchOptions options_;
  PluginArguments arguments_{app, options_};
  int time_ = 0;
  std::string minBytes_ = "8";
  std::string maxBytes_;
  std::string payload_ = "random";
  std::string listen_;
  std::string connect_;
  RendezvousArguments rendezvous_{app};
  BenchReport report_;
};

BenchCommand::BenchCommand(CLI::App& program)
    : Command(program, "bench", "Measure latency and bandwidth, and find slow or broken links",
              kBenchExamples) {
  arguments_.addDevice("The device; A+B fuses two (default: the first)");
  arguments_.addMemory("The kind of memory for the buffers (default: host)");
  arguments_.addComparison();
  const std::vector<CLI::Option*> shape = {
      app.add_option("-b,--minbytes", minBytes_, "The smallest message (default: 8)")->type_name("SIZE"),
      app.add_option("-e,--maxbytes", maxBytes_, "The largest, up to 1G (default: 8M; across ranks: 1M)")
          ->type_name("SIZE"),
      addNumber(app, "-f,--stepfactor", options_.stepFactor, "The factor between sizes (default: 2)", 2,
                1 << 30),
      addNumber(app, "--connections", options_.connections, "Connections in each direction (default: 2)", 1,
                kMaxConnections),
      addNumber(app, "--depth", options_.depth, "Messages in flight on each connection (default: 8)", 1,
                kMaxDepth)};
  auto* iterations = addNumber(app, "-n,--iters", options_.iterations,
                               "Messages on each connection in a round, instead of --time", 1, 10'000'000);
  addNumber(app, "--time", time_, "Milliseconds for each round (default: 20; --suite or ranks: 60)", 1,
            3'600'000)
      ->excludes(iterations);
  addNumber(app, "-w,--warmup_iters", options_.warmup, "Untimed messages before each round (default: 8)", 0,
            10'000'000);
  app.add_option("--payload", payload_, "What messages hold: random (default), bf16, gradients or a file")
      ->type_name("KIND|FILE");
  app.add_flag_callback(
      "--no-pin", [this] { options_.pin = false; }, "Do not pin each polling thread to one CPU");

  const std::vector<CLI::Option*> fixed = {
      app.add_flag("--suite", options_.suite,
                   "Measure ten traffic patterns like NCCL's, not a range of sizes"),
      app.add_option("--rows", options_.rows, "Only these rows of the suite, such as ping,stream-4k")
          ->delimiter(',')
          ->transform(tidyWord())
          ->type_name("LIST"),
      app.add_flag("--scale", options_.scale, "Measure what many connections and peers cost")};
  for (CLI::Option* option : fixed) {
    for (CLI::Option* other : shape) option->excludes(other);
  }
  addNumber(app, "--ranks", options_.ranks, "The number of processes for --scale (default: 16)", 2, 1024);
  app.add_flag_callback(
      "--no-bare", [this] { options_.bare = false; }, "Leave bare TCP sockets out of the suite");

  auto* listen = app.add_option("--listen", listen_, "Wait for one run of --connect (default port: 18517)")
                     ->expected(0, 1)
                     ->type_name("[[HOST:]PORT]");
  auto* connect =
      app.add_option("--connect", connect_, "Measure between this machine and one that runs --listen")
          ->type_name("HOST[:PORT]")
          ->excludes(listen);
  rendezvous_.exclude(listen);
  rendezvous_.exclude(connect);
  addNumber(app, "--partners", options_.partners, "Across ranks: test each node with N others (default: 7)",
            1, 1'000'000);
  addNumber(app, "--slow-below", options_.slowPercent,
            "Call a link slow below N% of a good link's bandwidth (default: 70)", 1, 100);
}

void BenchCommand::prepare() {
  arguments_.apply();
  options_.launch = launch;
  if (app.count("--timeout")) options_.linkTimeout = options_.timeout;
  if (app.count("--listen")) options_.listen = listen_;
  if (app.count("--connect")) options_.connect = connect_;
  rendezvous_.check(launch);
  options_.rendezvous = rendezvous_.address();
  options_.secret = rendezvous_.readSecret();
  options_.suite = options_.suite || !options_.rows.empty();
  const bool fixed = options_.suite || options_.scale;
  for (const std::string flag : {"--partners", "--slow-below"}) {
    if (app.count(flag) && !options_.launch)
      console::warn(flag + " has no effect without " + kHowToHaveRanks);
  }
  if (app.count("--gpu") && options_.memory != options_.vendor->memory)
    throw UsageError("--gpu needs --memory cuda or rocm");
  if (app.count("--ranks") && !options_.scale) throw UsageError("--ranks needs --scale");
  if (fixed && options_.launch)
    throw UsageError("--suite and --scale run on one machine or with --connect, not across ranks");

  options_.minBytes = parseSize(minBytes_, "-b");
  const uint64_t usualMax = options_.launch ? 1 << 20 : 8 << 20;
  options_.maxBytes = app.count("-e") ? parseSize(maxBytes_, "-e") : std::max(usualMax, options_.minBytes);
  if (options_.minBytes > options_.maxBytes)
    throw UsageError("-b " + minBytes_ + " is more than -e " + maxBytes_);
  if (options_.launch && options_.maxBytes == 0)
    throw UsageError("-e 0 leaves no bandwidth to compare the links by");
  if (fixed && !app.count("--rounds")) options_.rounds = 5;
  const int usualTime = fixed || options_.launch ? 60 : 20;
  options_.time = std::chrono::milliseconds(time_ ? time_ : usualTime);
  if (!options_.listen && !(launch && launch->rank > 0)) options_.payload = choosePayload(payload_);
  if (options_.memory.empty()) options_.memory = "host";
}

}  // namespace

std::unique_ptr<Command> makeBench(CLI::App& program) {
  return std::make_unique<BenchCommand>(program);
}

}  // namespace nccl_ucx::cli
