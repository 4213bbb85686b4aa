# The command reads what these write, and the simulation counts with them.
snapshot_sources = files('snapshot.cpp')
counters_sources = snapshot_sources + files('counters.cpp')

telemetry_sources = counters_sources + files(
  'file.cpp',
  'kernel_counts.cpp',
  'observed.cpp',
  'profiler.cpp',
  'recorder.cpp',
  'sampler.cpp',
)
