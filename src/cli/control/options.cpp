#include "cli/control/options.h"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/text.h"
#include "cli/host/console.h"
#include "cli/host/own_plugin.h"
#include "nccl/net.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kMainFooter = R"(Examples:
  nccl-ucx info                 what loads here, and why
  nccl-ucx check                does it work here?
  nccl-ucx bench                how fast is it?
  nccl-ucx bench --help         a subcommand's options

Exit status: 0 passed, perhaps with warnings; 1 failed; 2 wrong usage.)";

constexpr const char* kInfoFooter = R"(Examples:
  nccl-ucx info
  NCCL_IB_HCA=^mlx5_2 nccl-ucx info     see what a setting does
  nccl-ucx info --json --strict         fail on any warning)";

constexpr const char* kCheckFooter = R"(Examples:
  nccl-ucx check
  nccl-ucx check --device mlx5_0:1 --memory cuda
  nccl-ucx check || exit 1              in a Slurm prolog)";

constexpr const char* kBenchFooter = R"(Examples:
  nccl-ucx bench -b 8 -e 64M -f 4                   two processes on this machine
  nccl-ucx bench --listen                           on node1, and then
  nccl-ucx bench --connect node1                    on node2
  srun -N 8 nccl-ucx bench                          find slow links and odd nodes
  nccl-ucx bench --suite --against ofi              beside libnccl-net-ofi.so
  nccl-ucx bench --against NCCL_NET_UCX_FLOWS=1     beside another setting
  nccl-ucx bench --device 0+1 --against-device 0    two ports fused, beside one)";

constexpr const char* kReplayFooter = R"(Examples:
  NCCL_NET_UCX_TRACE=trace.%h.%p.json srun ./job    record, and then
  nccl-ucx replay trace.*.json
  nccl-ucx replay trace.*.json --against NCCL_NET_UCX_PATH=direct)";

// CLI11 would list beside each option all those that it excludes.
struct BriefHelp : CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }
};

// The options that need more than storing.
struct Given {
  std::string plugin;
  std::string library;
  std::vector<std::string> against;
  std::string againstDevice;
  int table = 0;
  int timeout = 0;
  int time = 0;
  std::string minBytes = "8";
  std::string maxBytes;
  std::string listen;
  std::string connect;
  std::string rendezvous;
};

uint64_t parseSize(const std::string& text, const std::string& flag) {
  const int64_t bytes = parseBytes(cleaned(text)).value_or(-1);
  if (bytes < 0) throw UsageError(flag + ": '" + text + "' is not a size such as 8, 64K, 1.5M or 1G");
  if (bytes > int64_t{NCCL_MAX_NET_SIZE})
    throw UsageError(flag + ": " + text + " is more than 1G, the largest message that NCCL sends");
  return bytes;
}

// dlopen does not look in the current folder, and a user who names a file there expects it to.
std::string locate(const std::string& plugin, const Vendor& vendor) {
  if (plugin.empty()) throw UsageError("the plugin's name is empty");
  if (equalIgnoringCase(plugin, "Socket") || equalIgnoringCase(plugin, "IB")) {
    throw UsageError(plugin +
                     " is built into NCCL and is not a plugin; nccl-tests-compare measures it beside ours");
  }
  std::error_code ignored;
  const bool here =
      plugin.find(".so") != std::string::npos && std::filesystem::is_regular_file(plugin, ignored);
  if (here) return std::filesystem::absolute(plugin).lexically_normal();
  return &vendor == &kAmd ? vendor.pluginFile(plugin) : plugin;  // the loader knows NCCL's names itself
}

Candidate rival(const Candidate& own, const Given& given, const Vendor& vendor) {
  Candidate rival = own;
  rival.device = given.againstDevice;
  bool named = false;
  for (const std::string& word : given.against) {
    const size_t equals = word.find('=');
    if (equals > 0 && equals < word.find('/')) {
      if (cleaned(word).starts_with("LD_")) {
        throw UsageError("--against " + word +
                         " would have no effect, since the loader reads it only at the start; "
                         "to compare two UCX builds, name a plugin that is linked to the other");
      }
      rival.settings.push_back(
          std::string(cleaned(word.substr(0, equals))).append("=").append(cleaned(word.substr(equals + 1))));
    } else if (std::exchange(named, true)) {
      throw UsageError("--against takes one plugin, and any number of NAME=VALUE");
    } else {
      rival.plugin = locate(word, vendor);
      rival.table = 0;
    }
  }
  return rival;
}

const CLI::Validator kTidy(
    [](std::string& word) {
      word = lowered(cleaned(word));
      return std::string();
    },
    "");

template <class Number>
CLI::Option* addNumber(CLI::App& command, const char* flags, Number& value, const char* help, int64_t least,
                       int64_t most, decltype(&parseInteger) parse = parseInteger) {
  const auto validate = [least, most, parse](std::string& text) {
    const int64_t number = parse(cleaned(text)).value_or(least - 1);
    if (number < least || number > most) {
      return "'" + text + "' is not a whole number from " + std::to_string(least) + " to " +
             std::to_string(most);
    }
    text = std::to_string(number);  // CLI11 would read 010 as octal
    return std::string();
  };
  return command.add_option(flags, value, help)->transform(CLI::Validator(validate, ""))->type_name("N");
}

CLI::App& addCommand(CLI::App& app, const char* name, const char* summary, const char* footer,
                     Options& options, Given& given) {
  CLI::App& command = *app.add_subcommand(name, summary)->footer(footer);
  command.add_option("--plugin", given.plugin, "A path, or the X of libnccl-net-X.so (default: ours)")
      ->type_name("PLUGIN");
  command.add_option("--library", given.library, "Load it as this would (default: by the machine's GPUs)")
      ->transform(kTidy)
      ->check(CLI::IsMember({"nccl", "rccl"}).description(""))
      ->type_name("nccl|rccl");
  addNumber(command, "--table", given.table, "Call it through this ABI version (default: its newest)", 5, 12);
  addNumber(command, "-T,--timeout", given.timeout,
            "Give up after N seconds without progress (default: 60; check: 20)", 1, 86400, parseSeconds);
  command.add_flag("--json", options.json, "Print one JSON document");
  command.add_flag("--strict", options.strict, "Exit with 1 on warnings too");
  command.add_flag("-v,--verbose", options.verbose, "Show the plugin's INFO lines");
  return command;
}

void addDevice(CLI::App& command, Options& options, const char* help) {
  command.add_option("--device", options.device, help)->type_name("NAME|INDEX");
}

void addMemory(CLI::App& command, Options& options, const char* help) {
  command.add_option("--memory", options.memory, help)
      ->transform(kTidy)
      ->check(CLI::IsMember({"host", "cuda", "rocm"}).description(""))
      ->type_name("host|cuda|rocm");
  addNumber(command, "--gpu", options.gpu, "The GPU for CUDA or ROCm memory (default: 0)", 0, 1023);
}

void addComparison(CLI::App& command, Options& options, Given& given) {
  command.add_option("--against", given.against, "Interleave another plugin or setting; may be repeated")
      ->type_name("PLUGIN|NAME=VALUE")
      ->allow_extra_args(false);
  command
      .add_option("--against-device", given.againstDevice,
                  "Interleave another device, or give it to --against")
      ->type_name("DEVICE");
  addNumber(command, "--rounds", options.rounds, "Report the median of N rounds (default: 3; suite: 5)", 1,
            10000);
  addNumber(command, "-c,--check", options.checks, "Passes with checked data; 0 for none (default: 1)", 0,
            1'000'000);
}

void addBench(CLI::App& bench, Options& options, Given& given) {
  addDevice(bench, options, "The device, or A+B to fuse some (default: the first)");
  addMemory(bench, options, "Where the buffers are (default: host)");
  addComparison(bench, options, given);
  const std::vector<CLI::Option*> shape = {
      bench.add_option("-b,--minbytes", given.minBytes, "The smallest message (default: 8)")
          ->type_name("SIZE"),
      bench.add_option("-e,--maxbytes", given.maxBytes, "The largest, up to 1G (default: 8M; launched: 1M)")
          ->type_name("SIZE"),
      addNumber(bench, "-f,--stepfactor", options.stepFactor, "The factor between sizes (default: 2)", 2,
                1 << 30),
      addNumber(bench, "--connections", options.connections, "Connections each way (default: 2)", 1,
                kMaxConnections),
      addNumber(bench, "--depth", options.depth, "Messages in flight on each (default: 8)", 1, kMaxDepth)};
  auto* iterations = addNumber(bench, "-n,--iters", options.iterations,
                               "Messages a connection in each round (default: by --time)", 1, 10'000'000);
  addNumber(bench, "--time", given.time, "Milliseconds for each round (default: 20; suite, launched: 60)", 1,
            3'600'000)
      ->excludes(iterations);
  addNumber(bench, "-w,--warmup_iters", options.warmup, "Untimed messages before each round (default: 8)", 0,
            10'000'000);
  bench.add_flag_callback(
      "--no-pin", [&options] { options.pin = false; }, "Do not pin each polling thread to one CPU");

  const std::vector<CLI::Option*> fixed = {
      bench.add_flag("--suite", options.suite, "Run ten rows of traffic like NCCL's, not a range of sizes"),
      bench.add_option("--rows", options.rows, "Only these rows of the suite, such as ping,stream-4k")
          ->delimiter(',')
          ->transform(kTidy)
          ->type_name("LIST"),
      bench.add_flag("--scale", options.scale, "Measure what many connections and peers cost")};
  for (CLI::Option* option : fixed) {
    for (CLI::Option* other : shape) option->excludes(other);
  }
  addNumber(bench, "--ranks", options.ranks, "Processes in the meshes of --scale (default: 16)", 2, 1024);
  bench.add_flag_callback(
      "--no-bare", [&options] { options.bare = false; }, "Leave bare sockets out of the suite");

  auto* listen =
      bench.add_option("--listen", given.listen, "Serve one run of --connect (default port: 18517)")
          ->expected(0, 1)
          ->type_name("[[HOST:]PORT]");
  auto* connect = bench.add_option("--connect", given.connect, "Run against the machine that listens")
                      ->type_name("HOST[:PORT]")
                      ->excludes(listen);
  bench.add_option("--rendezvous", given.rendezvous, "Under srun or mpirun: where the ranks find rank 0")
      ->type_name("HOST[:PORT]")
      ->excludes(listen)
      ->excludes(connect);
  addNumber(bench, "--partners", options.partners,
            "Under srun or mpirun: test each node with N others (default: 7)", 1, 1'000'000);
  addNumber(bench, "--slow-below", options.slowPercent,
            "Flag a link under N% of a good one's speed (default: 70)", 1, 100);
}

const Vendor& chooseVendor(const std::string& library, const std::string& memory) {
  for (const Vendor* vendor : {&kNvidia, &kAmd}) {
    if (memory != vendor->memory) continue;
    if (library.empty() || library == vendor->stem) return *vendor;
    throw UsageError("--memory " + memory + " needs --library " + vendor->stem);
  }
  if (library.empty()) return vendorOfMachine();
  return library == kAmd.stem ? kAmd : kNvidia;
}

void settleBench(const CLI::App& bench, const Given& given, Options& options) {
  if (bench.count("--listen")) options.listen = given.listen;
  if (bench.count("--connect")) options.connect = given.connect;
  if (bench.count("--rendezvous")) options.rendezvous = given.rendezvous;
  options.suite = options.suite || !options.rows.empty();
  const bool fixed = options.suite || options.scale;
  if (options.rendezvous && !options.launch)
    throw UsageError("--rendezvous needs two or more ranks under srun or mpirun");
  for (const std::string flag : {"--partners", "--slow-below"}) {
    if (bench.count(flag) && !options.launch)
      console::warn(flag + " has no effect without two or more ranks under srun or mpirun");
  }
  if (bench.count("--gpu") && options.memory != options.vendor->memory)
    throw UsageError("--gpu needs --memory cuda or rocm");
  if (bench.count("--ranks") && !options.scale) throw UsageError("--ranks needs --scale");
  if (fixed && options.launch)
    throw UsageError("--suite and --scale run on one machine or with --connect, not under srun or mpirun");

  options.minBytes = parseSize(given.minBytes, "-b");
  const uint64_t usualMax = options.launch ? 1 << 20 : 8 << 20;
  options.maxBytes =
      bench.count("-e") ? parseSize(given.maxBytes, "-e") : std::max(usualMax, options.minBytes);
  if (options.minBytes > options.maxBytes)
    throw UsageError("-b " + given.minBytes + " is more than -e " + given.maxBytes);
  if (options.launch && options.maxBytes == 0)
    throw UsageError("-e 0 leaves no bandwidth to compare the links by");
  if (options.rounds == 0 && fixed) options.rounds = 5;
  const int usualTime = fixed || options.launch ? 60 : 20;
  options.time = std::chrono::milliseconds(given.time ? given.time : usualTime);
  if (options.memory.empty()) options.memory = "host";
}

}  // namespace

bool parseOptions(int argc, char** argv, Options& options) {
  // Known even if the rest is wrong, so that a script always gets its document.
  options.json = std::find(argv + 1, argv + argc, std::string_view("--json")) != argv + argc;

  Given given;
  CLI::App app("Tests and measures NCCL net plugins, with no GPU, NCCL or MPI needed.", "nccl-ucx");
  app.footer(kMainFooter)->require_subcommand(0, 1);
  app.formatter(std::make_shared<BriefHelp>())->get_formatter()->column_width(31);
  app.add_flag("--json")->group("");  // it may come before the subcommand too
  app.set_version_flag("--version", "nccl-ucx " NCCL_UCX_VERSION);
  addCommand(app, "info", "Show what loads here, the devices, the settings and any traps", kInfoFooter,
             options, given);

  CLI::App& check = addCommand(app, "check", "Move checked data between two processes on each device",
                               kCheckFooter, options, given);
  addDevice(check, options, "Only this device, or A+B fused");
  addMemory(check, options, "Only this memory (default: all that a device takes)");

  CLI::App& bench = addCommand(app, "bench", "Measure latency and bandwidth", kBenchFooter, options, given);
  addBench(bench, options, given);

  CLI::App& replay = addCommand(app, "replay", "Play a job's recorded traffic back, a process for each rank",
                                kReplayFooter, options, given);
  replay.add_option("FILE", options.files, "The traces of all the job's processes")
      ->required()
      ->type_name("");
  addDevice(replay, options, "The device (default: as recorded, or else the first)");
  addComparison(replay, options, given);

  // Known even if the rest is wrong, so that only rank 0 prints a document.
  const auto identify = [&] {
    if (!app.get_subcommands().empty()) options.command = app.get_subcommands()[0]->get_name();
    if (bench.parsed() && !bench.count("--listen") && !bench.count("--connect"))
      options.launch = detectLaunch();
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    identify();
    throw UsageError(error.what() + std::string("; see `nccl-ucx ") + options.command +
                     (options.command.empty() ? "" : " ") + "--help`");
  }
  if (app.get_subcommands().empty())
    throw UsageError("name a subcommand: info, check, bench or replay; see `nccl-ucx --help`");

  const CLI::App& command = *app.get_subcommands()[0];
  identify();
  options.vendor = &chooseVendor(given.library, options.memory);
  const int usualTimeout = check.parsed() ? 20 : 60;
  options.timeout = std::chrono::seconds(given.timeout ? given.timeout : usualTimeout);
  options.candidates.push_back(
      {command.count("--plugin") ? locate(given.plugin, *options.vendor) : ownPlugin(), given.table, {}});
  if (!given.against.empty() || !given.againstDevice.empty())
    options.candidates.push_back(rival(options.candidates[0], given, *options.vendor));
  if (bench.parsed()) settleBench(bench, given, options);
  if (options.rounds == 0) options.rounds = 3;
  return true;
}

}  // namespace nccl_ucx::cli
